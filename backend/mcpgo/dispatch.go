package mcpgo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// dispatch has the SDK handle a message of a session, and converts its response.
func dispatch(ctx context.Context, sdk *server.MCPServer, session server.ClientSession, req *backend.Request) (json.RawMessage, error) {
	ctx, params := sdk.WithContext(ctx, session), req.Params
	if req.Method == protocol.MethodInitialize && jsonrpc.StringMember(params, "protocolVersion") != req.Revision {
		// The SDK does not know which revisions the stack serves, so it gets the one that the transport proposes.
		params = jsonrpc.WithMember(params, "protocolVersion", jsonrpc.AppendString(nil, req.Revision))
	}
	response := sdk.HandleMessage(ctx, encodeMessage(req.ID, req.Method, params))
	if failure, ok := response.(mcp.JSONRPCError); ok && failure.ID.IsNil() && failure.Error.Code == mcp.INVALID_REQUEST {
		// The SDK has refused the id before any hook has run. Real clients do send an id that is already in flight.
		response = sdk.HandleMessage(ctx, encodeMessage(newID(), req.Method, params))
	}
	switch response := response.(type) {
	case mcp.JSONRPCResponse:
		if result, ok := response.Result.(*mcp.CallToolResult); ok && result != nil {
			return result.MarshalJSON() // json.Marshal would scan and copy this once more.
		}
		return json.Marshal(response.Result)
	case mcp.JSONRPCError:
		return nil, convertError(req, response.Error)
	case nil:
		return nil, nil
	}
	return nil, fmt.Errorf("mcpgo: the server has answered with a %T", response)
}

func newID() json.RawMessage { return jsonrpc.AppendString(nil, "mcpsse-"+rand.Text()) }

// encodeMessage does not check params, as jsonrpc.Request would, because the SDK parses them next.
func encodeMessage(id json.RawMessage, method string, params json.RawMessage) json.RawMessage {
	message := make([]byte, 0, jsonrpc.RequestSize(id, method, params))
	message = jsonrpc.AppendString(append(message, `{"jsonrpc":"2.0","method":`...), method)
	if id != nil {
		message = append(append(message, `,"id":`...), id...)
	}
	if len(params) > 0 {
		message = append(append(message, `,"params":`...), params...)
	}
	return append(message, '}')
}

func convertError(req *backend.Request, details mcp.JSONRPCErrorDetails) error {
	failure := &backend.Error{Code: details.Code, Message: details.Message}
	if details.Data == nil && req.Method == protocol.MethodReadResource && strings.HasSuffix(details.Message, server.ErrResourceNotFound.Error()) {
		// The specification asks for the URI in the data, which the SDK leaves out.
		failure.Data = jsonrpc.WithMember(nil, "uri", jsonrpc.AppendString(nil, req.Name))
	}
	if details.Data != nil {
		var err error
		if failure.Data, err = json.Marshal(details.Data); err != nil {
			return fmt.Errorf("mcpgo: the data of the error %q: %w", details.Message, err)
		}
	}
	return failure
}
