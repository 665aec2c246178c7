package gosdk_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// This file builds the servers and clients that the tests run.

// newServer returns a server whose tool "hello" answers "hello".
func newServer(options *mcp.ServerOptions) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "server", Version: "1"}, options)
	addTool(server, "hello", hello)
	return server
}

func newClient(options *mcp.ClientOptions) *mcp.Client {
	return mcp.NewClient(&mcp.Implementation{Name: "client", Version: "1"}, options)
}

type tool func(context.Context, *mcp.CallToolRequest) (string, error)

func hello(context.Context, *mcp.CallToolRequest) (string, error) { return "hello", nil }

func addTool(server *mcp.Server, name string, run tool) {
	addToolWithSchema(server, name, `{"type":"object"}`, run)
}

func addToolWithSchema(server *mcp.Server, name, schema string, run tool) {
	server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(schema)},
		func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			text, err := run(ctx, req)
			if err != nil {
				return nil, err
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
		})
}

// watch returns a middleware that shows each message to see before it passes it on.
func watch(see func(ctx context.Context, method string, req mcp.Request)) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			see(ctx, method, req)
			return next(ctx, method, req)
		}
	}
}

// newLibrary returns a server with resources. It reports subscriptions as "+uri" and "-uri".
func newLibrary(report func(change string, extra *mcp.RequestExtra) error) *mcp.Server {
	return newServer(&mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Resources: &mcp.ResourceCapabilities{Subscribe: true}},
		SubscribeHandler: func(_ context.Context, req *mcp.SubscribeRequest) error {
			return report("+"+req.Params.URI, req.Extra)
		},
		UnsubscribeHandler: func(_ context.Context, req *mcp.UnsubscribeRequest) error {
			return report("-"+req.Params.URI, req.Extra)
		},
	})
}

func reportTo(changes chan<- string) func(string, *mcp.RequestExtra) error {
	return func(change string, _ *mcp.RequestExtra) error {
		changes <- change
		return nil
	}
}

func sessionsOf(server *mcp.Server) []*mcp.ServerSession { return slices.Collect(server.Sessions()) }

func callOf(id, tool string) string {
	return mcptest.Request(id, "tools/call", fmt.Sprintf(`{"name":%q}`, tool))
}

// textOf returns the text in a tool's response.
func textOf(t testing.TB, r *mcptest.Response) string {
	t.Helper()
	reply := r.Reply()
	require.Nil(t, reply.Error)
	var result mcp.CallToolResult
	require.NoError(t, json.Unmarshal(reply.Result, &result))
	require.Len(t, result.Content, 1)
	return result.Content[0].(*mcp.TextContent).Text
}

// lines is a log's destination.
type lines func(string)

func (l lines) Write(p []byte) (int, error) {
	l(string(p))
	return len(p), nil
}

func loggerTo(write lines) *slog.Logger { return slog.New(slog.NewTextHandler(write, nil)) }
