package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/tracing"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var sdks = []string{"go-sdk", "mcp-go"}

func start(t *testing.T, telemetry tracing.Options) *httptest.Server {
	handler, err := newHandler(telemetry)
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func TestCallIsServedAndTraced(t *testing.T) {
	for _, sdk := range sdks {
		t.Run(sdk, func(t *testing.T) {
			spans := tracetest.NewSpanRecorder()
			server := start(t, tracing.Options{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})

			client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
			session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: server.URL + "/" + sdk}, nil)
			require.NoError(t, err)
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "hello"})
			assert.NoError(t, session.Close())
			require.NoError(t, err)
			assert.Equal(t, []mcp.Content{&mcp.TextContent{Text: "hello from " + sdk}}, result.Content)

			server.Close() // waits for the requests, and so for their spans
			var attributes []attribute.KeyValue
			for _, span := range spans.Ended() {
				attributes = append(attributes, span.Attributes()...)
			}
			assert.Contains(t, attributes, attribute.String("mcp.method.name", "tools/call"))
		})
	}
}

func TestFaultyRequestIsRefused(t *testing.T) {
	server := start(t, tracing.Options{})
	const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":` +
		`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`
	for _, sdk := range sdks {
		for _, c := range []struct {
			header, value string
			status        int
		}{
			{"Origin", "https://elsewhere.example", http.StatusForbidden},
			{"Content-Type", "text/plain", http.StatusUnsupportedMediaType},
		} {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/"+sdk, strings.NewReader(initialize))
			require.NoError(t, err)
			req.Header.Set("Content-Type", "application/json")
			req.Header.Set("Accept", "application/json, text/event-stream")
			req.Header.Set(c.header, c.value)
			resp, err := server.Client().Do(req)
			require.NoError(t, err)
			require.NoError(t, resp.Body.Close())
			assert.Equal(t, c.status, resp.StatusCode, "%s: %s", sdk, c.header)
			assert.Contains(t, resp.Header.Get("Content-Type"), "application/json", "%s: %s", sdk, c.header)
		}
	}
}
