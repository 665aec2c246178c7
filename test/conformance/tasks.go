package main

import (
	"context"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// addTaskTools adds the tools of the suite's tasks-* scenarios. None of them knows that it is a task.
func addTaskTools(server *mcp.Server) {
	mcp.AddTool(server, &mcp.Tool{Name: "greet", Description: "Greets by name, and is never a task."}, greet)
	mcp.AddTool(server, &mcp.Tool{Name: "slow_compute", Description: "Takes so many seconds."}, slowCompute)
	addTool(server, "failing_job", "Reports an error after a second.", func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result := textResult("The job has failed.")
		result.IsError = true
		return result, work(ctx, time.Second)
	})
	addTool(server, "protocol_error_job", "Fails with a JSON-RPC error.", func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, errors.New("the job has broken down")
	})
	addTool(server, "confirm_delete", "Waits for the user's consent.", func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return elicit(ctx, req, "Delete the file?", optionalForm)
	})
	addTool(server, "multi_input", "Waits for two answers at once.", askInParallel)
	addTool(server, "test_tool_with_task", "Asks for a name before it is a task.", askOnce(mcp.InputRequestMap{"user_name": askUser("name", "string")}))
}

// optionalForm fits every answer that the suite gives to a task.
const optionalForm = `{"type": "object", "properties": {"name": {"type": "string"}, "confirm": {"type": "boolean"}}}`

type greetArgs struct {
	Name string `json:"name"`
}

func greet(_ context.Context, _ *mcp.CallToolRequest, args greetArgs) (*mcp.CallToolResult, any, error) {
	return textResult("Hello, %s!", args.Name), nil, nil
}

type computeArgs struct {
	Seconds float64 `json:"seconds"`
	Label   string  `json:"label,omitempty"`
}

func slowCompute(ctx context.Context, _ *mcp.CallToolRequest, args computeArgs) (*mcp.CallToolResult, any, error) {
	return textResult("Computed %s", args.Label), nil, work(ctx, time.Duration(args.Seconds*float64(time.Second)))
}

func work(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
