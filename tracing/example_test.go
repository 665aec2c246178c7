package tracing_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpsse/mcpsse/tracing"
)

func Example() {
	exporter := tracetest.NewInMemoryExporter()
	observe, err := tracing.New(tracing.Options{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", observe(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // any MCP handler goes here
	})))

	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}`
	mux.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp?sessionId=abc", strings.NewReader(call)))

	span := exporter.GetSpans()[0]
	fmt.Println(span.Name)
	for _, attr := range span.Attributes {
		switch attr.Key {
		case "url.query", "mcp.method.name", "gen_ai.tool.name":
			fmt.Println(attr.Key, attr.Value.AsString())
		}
	}
	// Output:
	// POST /mcp
	// url.query sessionId=ba7816bf8f01
	// mcp.method.name tools/call
	// gen_ai.tool.name echo
}
