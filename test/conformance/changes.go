package main

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/middleware"
)

// addChangeTools adds the tools that announce a changed list. They broadcast and
// leave the list alone: a change to this process's server would reach no listener
// on another replica, and the replicas' lists would drift apart.
func addChangeTools(server *mcp.Server, stack *middleware.Stack) {
	add := func(name, method string) {
		addTool(server, name, "Sends "+method+" to every client.", func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if err := stack.Broadcast(ctx, method, nil); err != nil {
				return nil, err
			}
			return textResult("Sent %s", method), nil
		})
	}
	add("test_trigger_tool_change", protocol.MethodToolsChanged)
	add("test_trigger_prompt_change", protocol.MethodPromptsChanged)
}
