package tracing_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpsse/mcpsse/tracing"
)

// serveOneCall returns a func that takes a tool call through Middleware and
// Wrap, and does no work besides.
func serveOneCall(instruments tracing.Instruments) func() {
	req := request("tools/call", "echo")
	req.Meta = []byte(`{"progressToken":1}`)
	req.HTTP.Header.Set("Mcp-Session-Id", sessionID)
	tool := instruments.Wrap(returning("", nil))
	handler := instruments.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = tool.Handle(r.Context(), req)
	}))
	w := httptest.NewRecorder()
	return func() { handler.ServeHTTP(w, req.HTTP) }
}

func BenchmarkCall(b *testing.B) {
	run := func(name string, opts tracing.Options) {
		b.Run(name, func(b *testing.B) {
			instruments, err := tracing.NewInstruments(opts)
			require.NoError(b, err)
			serve := serveOneCall(instruments)
			b.ReportAllocs()
			for b.Loop() {
				serve()
			}
		})
	}
	run("no provider", tracing.Options{})
	run("recording", tracing.Options{
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(tracetest.NewNoopExporter())),
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())),
	})
}
