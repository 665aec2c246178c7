package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/middleware"
)

func newStack(options middleware.Options) (*middleware.Stack, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "mcpsse-conformance", Version: "1.0.0"}, &mcp.ServerOptions{
		CompletionHandler: complete,
		// The transport records who has subscribed, so there is nothing to do but agree.
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	stack, err := middleware.New(gosdk.New(server), options)
	if err != nil {
		return nil, err
	}
	addContentTools(server)
	addSchemaTools(server)
	addStreamTools(server)
	addChangeTools(server, stack)
	addRequestTools(server)
	addInputTools(server)
	addPrompts(server)
	addResources(server)
	return stack, nil
}

// addTool adds a tool that takes no arguments.
func addTool(server *mcp.Server, name, description string, handler mcp.ToolHandler) {
	server.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(`{"type":"object"}`)}, handler)
}

func textResult(format string, args ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}
}
