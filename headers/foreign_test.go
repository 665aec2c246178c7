package headers_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/headers"
)

func TestGoSDKClientReachesGoSDKHandlersThroughTheChecks(t *testing.T) {
	tools := mcp.NewServer(&mcp.Implementation{Name: "server"}, nil)
	tools.AddTool(&mcp.Tool{
		Name:        "sql",
		InputSchema: json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`),
	}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(r.Params.Arguments)}}}, nil
	})
	pick := func(*http.Request) *mcp.Server { return tools }

	for revision, next := range map[string]http.Handler{
		"2024-11-05": mcp.NewSSEHandler(pick, nil),
		"2025-11-25": mcp.NewStreamableHTTPHandler(pick, nil),
		"2026-07-28": mcp.NewStreamableHTTPHandler(pick, &mcp.StreamableHTTPOptions{Stateless: true}),
	} {
		t.Run(revision, func(t *testing.T) {
			server := httptest.NewServer(wrap(t, headers.Options{ParamHeaders: sqlParams}, next))
			defer server.Close()
			var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: server.URL, HTTPClient: server.Client()}
			if _, ok := next.(*mcp.SSEHandler); ok {
				transport = &mcp.SSEClientTransport{Endpoint: server.URL, HTTPClient: server.Client()}
			}
			session, err := mcp.NewClient(&mcp.Implementation{Name: "client"}, nil).
				Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
			require.NoError(t, err)
			defer func() { _ = session.Close() }()
			assert.Equal(t, revision, session.InitializeResult().ProtocolVersion)

			_, err = session.ListTools(t.Context(), nil) // tells the client which headers to send
			require.NoError(t, err)
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "sql", Arguments: map[string]string{"region": " Zürich "}})
			require.NoError(t, err)
			assert.JSONEq(t, `{"region":" Zürich "}`, result.Content[0].(*mcp.TextContent).Text)
		})
	}
}
