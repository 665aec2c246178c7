package main

import (
	"bytes"
	"context"
	"log/slog"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestOnlyAllowedToolsAreListedAndCalled(t *testing.T) {
	for _, revision := range []string{"2024-11-05", "2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			var logged bytes.Buffer
			stack, err := newStack(slog.New(slog.NewTextHandler(&logged, nil)))
			require.NoError(t, err)
			server := httptest.NewServer(stack)
			t.Cleanup(func() {
				assert.NoError(t, stack.Shutdown(context.Background()))
				server.Close()
				assert.Contains(t, logged.String(), "method=tools/call name=read ok=true")
				assert.Contains(t, logged.String(), "method=tools/call name=erase ok=false")
			})

			var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: server.URL}
			if revision == "2024-11-05" {
				transport = &mcp.SSEClientTransport{Endpoint: server.URL}
			}
			client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
			session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
			require.NoError(t, err)
			defer func() { _ = session.Close() }()

			list, err := session.ListTools(t.Context(), nil)
			require.NoError(t, err)
			require.Len(t, list.Tools, 1)
			assert.Equal(t, "read", list.Tools[0].Name)

			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "read"})
			require.NoError(t, err)
			assert.False(t, result.IsError)
			_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "erase"})
			assert.ErrorContains(t, err, `unknown tool "erase"`)
		})
	}
}
