package mcpgo

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"
)

// questions makes the SDK's requests to the client, on the stream of a call or of a session.
type questions struct {
	asker interface {
		ask(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)
	}
}

func (q questions) RequestElicitation(ctx context.Context, request mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	return askFor[mcp.ElicitationResult](ctx, q, mcp.MethodElicitationCreate, request.Params)
}

func (q questions) ListRoots(ctx context.Context, _ mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	return askFor[mcp.ListRootsResult](ctx, q, mcp.MethodListRoots, struct{}{})
}

func (q questions) RequestSampling(ctx context.Context, request mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	result, err := askFor[mcp.CreateMessageResult](ctx, q, mcp.MethodSamplingCreateMessage, request.CreateMessageParams)
	if err != nil {
		return nil, err
	}
	if result.Content, err = mcp.ParseSamplingContent(result.Content); err != nil {
		return nil, fmt.Errorf("the content of the client's answer to %s: %w", mcp.MethodSamplingCreateMessage, err)
	}
	return result, nil
}

func askFor[Result, Params any](ctx context.Context, q questions, method mcp.MCPMethod, params Params) (*Result, error) {
	encoded, err := json.Marshal(params)
	if err != nil {
		return nil, fmt.Errorf("the params of %s: %w", method, err)
	}
	answer, err := q.asker.ask(ctx, string(method), encoded)
	if err != nil {
		return nil, err
	}
	result := new(Result)
	if err := json.Unmarshal(answer, result); err != nil {
		return nil, fmt.Errorf("the client's answer to %s: %w", method, err)
	}
	return result, nil
}
