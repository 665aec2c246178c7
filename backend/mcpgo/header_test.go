package mcpgo_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/mcpgo"
	"github.com/mcpsse/mcpsse/middleware"
)

const shardSchema = `{"type":"object","properties":{"shard":{"type":"string","x-mcp-header":"Shard"}}}`

func TestAHandlerSeesTheHeadersOfItsRequest(t *testing.T) {
	s := newServer()
	addTool(s, "headers", func(_ context.Context, req mcp.CallToolRequest) (string, error) {
		return req.Header.Get("X-Tenant") + " " + req.Header.Get("Mcp-Protocol-Version"), nil
	})
	client := serve(t, s)
	assert.Equal(t, "one "+revision, textOf(t, callTool(client.Session(revision).With("X-Tenant", "one"), "headers", "{}").Reply()))
	assert.Equal(t, "two 2026-07-28", textOf(t, client.With("X-Tenant", "two").Stateless("1", "tools/call", `{"name":"headers"}`).Reply()))
}

func answerShard(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return mcp.NewToolResultText(req.GetString("shard", "")), nil
}

func TestParamHeadersMustMatchTheArguments(t *testing.T) {
	s := newServer(server.WithTaskCapabilities(true, true, true))
	s.AddTool(mcp.NewToolWithRawSchema("raw", "", json.RawMessage(shardSchema)), answerShard)
	s.AddTool(mcp.NewTool("built", mcp.WithString("shard", func(schema map[string]any) { schema["x-mcp-header"] = "Shard" })), answerShard)
	task := mcp.NewToolWithRawSchema("task", "", json.RawMessage(shardSchema))
	task.Execution = &mcp.ToolExecution{TaskSupport: mcp.TaskSupportRequired}
	s.AddTaskTool(task, func(context.Context, mcp.CallToolRequest) (*mcp.CreateTaskResult, error) {
		return &mcp.CreateTaskResult{}, nil
	})
	client := serve(t, s)

	for _, members := range []string{`"name":"raw"`, `"name":"built"`, `"name":"task","task":{}`} {
		params := `{` + members + `,"arguments":{"shard":"east"}}`
		assert.Nil(t, client.With("Mcp-Param-Shard", "east").Stateless("1", "tools/call", params).Reply().Error, members)
		failure := client.With("Mcp-Param-Shard", "west").Stateless("1", "tools/call", params).Reply().Error
		require.NotNil(t, failure, members)
		assert.Equal(t, mcp.HEADER_MISMATCH, failure.Code, members)
	}
}

// rewriter sends every call to the tool "raw", with another shard.
type rewriter struct{ next backend.Handler }

func (r rewriter) Unwrap() backend.Handler { return r.next }

func (r rewriter) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	req.Name, req.Arguments = "raw", json.RawMessage(`{"shard":"west"}`)
	return r.next.Handle(ctx, req)
}

func TestAWrappersRewriteIsNotHeldAgainstTheHeaders(t *testing.T) {
	s := newServer()
	s.AddTool(mcp.NewToolWithRawSchema("raw", "", json.RawMessage(shardSchema)), answerShard)
	client := serveWith(t, rewriter{mcpgo.New(s)}, middleware.Options{})
	assert.Equal(t, "west", textOf(t, client.Stateless("1", "tools/call", toolParams("alias", "{}")).Reply()))
}
