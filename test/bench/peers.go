//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	mcpgoserver "github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	segment "github.com/segmentio/encoding/json"
)

// The SDKs run in their fastest setting for each scenario: plain JSON responses
// where there is one message, an event store only where a stream must be
// resumable, and tools without schema validation.

var anyObject = json.RawMessage(`{"type":"object"}`)

// newSDKServer is served by both gosdk and mcpsse+gosdk.
func newSDKServer(sc scenario) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "bench", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "echo", InputSchema: anyObject}, sdkTool)
	server.AddTool(&mcp.Tool{Name: "count", InputSchema: anyObject}, sdkTool)
	for i := 2; i < cmp.Or(sc.tools, usualTools); i++ {
		server.AddTool(&mcp.Tool{Name: "another" + strconv.Itoa(i), InputSchema: anyObject}, sdkTool)
	}
	return server
}

func sdkTool(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var arguments toolArguments
	if err := segment.Unmarshal(req.Params.Arguments, &arguments); err != nil {
		return nil, err
	}
	if req.Params.Name == "count" {
		arguments.Text = countedText
	}
	for step := 1; step <= arguments.N; step++ {
		if err := req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
			ProgressToken: req.Params.GetProgressToken(), Progress: float64(step), Total: float64(arguments.N), Message: progressMessage,
		}); err != nil {
			return nil, err
		}
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: arguments.Text}}}, nil
}

// announceBySDK uses the SDK's one way to tell all sessions, which waits 10 ms for further changes.
func announceBySDK(server *mcp.Server) func() error {
	return func() error {
		server.AddTool(&mcp.Tool{Name: "echo", InputSchema: anyObject}, sdkTool)
		return nil
	}
}

func newGoSDK(sc scenario) subject {
	server := newSDKServer(sc)
	options := &mcp.StreamableHTTPOptions{JSONResponse: sc.kind != kindProgress, Stateless: sc.kind == kindStateless || sc.kind == kindListen}
	if sc.kind == kindProgress {
		options.EventStore = mcp.NewMemoryEventStore(nil)
	}
	return subject{
		handler:  mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options),
		announce: announceBySDK(server),
	}
}

// newMCPGoServer is served by both mcpgo and mcpsse+mcpgo.
func newMCPGoServer() *mcpgoserver.MCPServer {
	server := mcpgoserver.NewMCPServer("bench", "1", mcpgoserver.WithToolCapabilities(true))
	server.AddTool(mcpgo.NewTool("echo"), func(_ context.Context, req mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
		return mcpgo.NewToolResultText(req.GetString("text", "")), nil
	})
	server.AddTool(mcpgo.NewTool("count"), func(ctx context.Context, req mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
		for step, n := 1, req.GetInt("n", 0); step <= n; {
			switch err := server.SendNotificationToClient(ctx, "notifications/progress", map[string]any{
				"progressToken": req.Params.Meta.ProgressToken, "progress": step, "total": n, "message": progressMessage,
			}); {
			case err == nil:
				step++
			case errors.Is(err, mcpgoserver.ErrNotificationChannelBlocked):
				time.Sleep(200 * time.Microsecond) // its queue holds 100 and refuses more, and waiting costs no CPU time
			default:
				return nil, err
			}
		}
		return mcpgo.NewToolResultText(countedText), nil
	})
	return server
}

func announceByMCPGo(server *mcpgoserver.MCPServer) func() error {
	return func() error {
		server.SendNotificationToAllClients(announcement, nil)
		return nil
	}
}

func newMCPGo(kind string) subject {
	server := newMCPGoServer()
	options := []mcpgoserver.StreamableHTTPOption{mcpgoserver.WithStateLess(kind == kindStateless)}
	if kind == kindProgress {
		options = append(options, mcpgoserver.WithEventStore(mcpgoserver.NewInMemoryEventStore()))
	}
	return subject{
		handler:  mcpgoserver.NewStreamableHTTPServer(server, options...),
		announce: announceByMCPGo(server),
	}
}
