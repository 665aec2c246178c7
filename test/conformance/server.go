package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/middleware"
)

// newStack serves the go-sdk fixture. It broadcasts a change and leaves the list alone: a change to this
// process's server would reach no listener on another replica, and the replicas' lists would drift apart.
func newStack(options middleware.Options, edits ...middleware.Edit) (*middleware.Stack, error) {
	server := newServer()
	stack, err := middleware.New(gosdk.New(server), options, edits...)
	if err != nil {
		return nil, err
	}
	addChangeTools(server, func(ctx context.Context, method string) error { return stack.Broadcast(ctx, method, nil) })
	return stack, nil
}

// newServer returns the go-sdk fixture without the tools of addChangeTools.
func newServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "mcpsse-conformance", Version: "1.0.0"}, &mcp.ServerOptions{
		CompletionHandler: complete,
		// The transport records who has subscribed, so there is nothing to do but agree.
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	addContentTools(server)
	addSchemaTools(server)
	addStreamTools(server)
	addRequestTools(server)
	addInputTools(server)
	addTaskTools(server)
	addRoundTripTools(server)
	addPrompts(server)
	addResources(server)
	return server
}

// addTool adds a tool that takes no arguments.
func addTool(server *mcp.Server, name, description string, handler mcp.ToolHandler) {
	server.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(`{"type":"object"}`)}, handler)
}

func textResult(format string, args ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}
}
