//nolint:staticcheck // logging, sampling and roots are deprecated, and still part of every revision
package mcpgo_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/backendtest"
	"github.com/mcpsse/mcpsse/backend/mcpgo"
)

func TestContract(t *testing.T) {
	backendtest.Run(t, func(*testing.T) backend.Handler { return mcpgo.New(newServer()) })
}

// addTool adds a tool that answers with one text.
func addTool(s *server.MCPServer, name string, run func(context.Context, mcp.CallToolRequest) (string, error)) {
	s.AddTool(mcp.NewTool(name), func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		text, err := run(ctx, req)
		return mcp.NewToolResultText(text), err
	})
}

func report(ctx context.Context, req mcp.CallToolRequest, step int) error {
	return server.ServerFromContext(ctx).SendNotificationToClient(ctx, "notifications/progress",
		map[string]any{"progressToken": req.Params.Meta.ProgressToken, "progress": step})
}

// newServer returns the server that package backendtest describes.
func newServer(options ...server.ServerOption) *server.MCPServer {
	s := server.NewMCPServer("test", "1",
		append(options, server.WithLogging(), server.WithResourceCapabilities(true, true), server.WithToolCapabilities(true))...)
	for _, uri := range []string{"test://a", "test://b"} {
		s.AddResource(mcp.NewResource(uri, uri), readNothing)
	}
	addWaitingTools(s)
	addTool(s, "ask", func(ctx context.Context, req mcp.CallToolRequest) (string, error) {
		return ask(ctx, req.GetString("method", ""))
	})
	addTool(s, "progress", func(ctx context.Context, req mcp.CallToolRequest) (_ string, err error) {
		for step := 1; step <= req.GetInt("steps", 0) && err == nil; step++ {
			err = report(ctx, req, step)
		}
		return "done", err
	})
	addTool(s, "log", func(ctx context.Context, _ mcp.CallToolRequest) (string, error) {
		if err := s.SendLogMessageToClient(ctx, mcp.NewLoggingMessageNotification(mcp.LoggingLevelInfo, "test", "one")); err != nil {
			return "", err
		}
		return "done", s.SendLogMessageToClient(ctx, mcp.NewLoggingMessageNotification(mcp.LoggingLevelError, "test", "two"))
	})
	addTool(s, "update", func(_ context.Context, req mcp.CallToolRequest) (string, error) {
		s.SendNotificationToAllClients(mcp.MethodNotificationResourceUpdated, map[string]any{"uri": req.GetString("uri", "")})
		return "done", nil
	})
	addTool(s, "change", func(context.Context, mcp.CallToolRequest) (string, error) {
		addTool(s, "added", func(context.Context, mcp.CallToolRequest) (string, error) { return "done", nil })
		return "done", nil
	})
	return s
}

func readNothing(context.Context, mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
	return nil, nil
}

func addWaitingTools(s *server.MCPServer) {
	var waiting atomic.Int64
	var released atomic.Pointer[chan struct{}]
	released.Store(new(make(chan struct{})))
	addTool(s, "wait", func(ctx context.Context, req mcp.CallToolRequest) (string, error) {
		release := *released.Load()
		waiting.Add(1)
		defer waiting.Add(-1)
		if err := report(ctx, req, 1); err != nil {
			return "", err
		}
		select {
		case <-release:
			return req.GetString("text", ""), nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})
	addTool(s, "waiting", func(context.Context, mcp.CallToolRequest) (string, error) {
		return strconv.FormatInt(waiting.Load(), 10), nil
	})
	addTool(s, "release", func(context.Context, mcp.CallToolRequest) (string, error) {
		close(*released.Swap(new(make(chan struct{}))))
		return "done", nil
	})
}

func ask(ctx context.Context, method string) (string, error) {
	switch s := server.ServerFromContext(ctx); method {
	case "elicitation/create":
		answer, err := s.RequestElicitation(ctx, mcp.ElicitationRequest{
			Params: mcp.ElicitationParams{Message: "Go on?", RequestedSchema: map[string]any{"type": "object"}},
		})
		if err != nil {
			return "", err
		}
		return string(answer.Action), nil
	case "sampling/createMessage":
		answer, err := s.RequestSampling(ctx, mcp.CreateMessageRequest{})
		if err != nil {
			return "", err
		}
		return answer.Model, nil
	default:
		answer, err := s.RequestRoots(ctx, mcp.ListRootsRequest{})
		if err != nil {
			return "", err
		}
		return answer.Roots[0].URI, nil
	}
}
