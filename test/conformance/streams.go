package main

import (
	"context"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// addStreamTools adds the tools that use their call's stream before they return.
func addStreamTools(server *mcp.Server) {
	addTool(server, "test_tool_with_logging", "Logs three messages.", logSteps)
	addTool(server, "test_logging_tool", "Logs three messages.", logSteps)
	addTool(server, "test_tool_with_progress", "Reports its progress three times.", reportSteps)
	addTool(server, "test_reconnection", "Ends its connection, so that the client must resume to get the result.", disconnect)
}

//nolint:staticcheck // logging is deprecated, and still part of every revision
func logSteps(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return inSteps(ctx, func(percent int) error {
		return req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "info", Data: fmt.Sprintf("%d%% done", percent)})
	})
}

func reportSteps(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	token := req.Params.GetProgressToken()
	return inSteps(ctx, func(percent int) error {
		if token == nil {
			return nil
		}
		return req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: float64(percent), Total: 100})
	})
}

// inSteps spreads its steps over time, so that each message travels alone.
func inSteps(ctx context.Context, step func(percent int) error) (*mcp.CallToolResult, error) {
	for percent := 0; percent <= 100; percent += 50 {
		if percent > 0 {
			select {
			case <-time.After(50 * time.Millisecond):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		if err := step(percent); err != nil {
			return nil, err
		}
	}
	return textResult("Done."), nil
}

// disconnect returns at once: it is up to the transport to keep the result off the closing connection.
func disconnect(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if req.Extra == nil || req.Extra.CloseSSEStream == nil {
		return textResult("There is no connection to end on stdio."), nil
	}
	req.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: 100 * time.Millisecond})
	return textResult("Sent after the connection ended."), nil
}
