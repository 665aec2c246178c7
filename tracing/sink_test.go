package tracing_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/tracing"
)

// This also notices when a new OpenTelemetry moves its global placeholders.
func TestWithoutProvidersNothingIsAllocated(t *testing.T) {
	for name, opts := range map[string]tracing.Options{
		"global": {},
		"noop":   {TracerProvider: tracenoop.NewTracerProvider(), MeterProvider: metricnoop.NewMeterProvider()},
	} {
		instruments, err := tracing.NewInstruments(opts)
		require.NoError(t, err)
		serve, ctx := serveOneCall(instruments), t.Context()
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			serve()
			instruments.Hooks.StreamOpened(ctx, backend.StreamInfo{})
			instruments.Hooks.SessionEnded(ctx, backend.SessionInfo{}, backend.EndDeleted)
		}), name)
	}
}

func TestWithoutProvidersTheCallersTracePassesThrough(t *testing.T) {
	r := &recorder{t: t}
	inner := r.handle(t.Context(), &backend.Request{Method: "ping", Meta: []byte(`{"traceparent":"` + traceparent + `"}`)})
	assert.Equal(t, traceID, trace.SpanContextFromContext(inner).TraceID().String())

	var seen trace.SpanContext
	handler := r.before(func(_ http.ResponseWriter, req *http.Request) {
		seen = trace.SpanContextFromContext(req.Context())
		assert.Equal(t, "ann", baggage.FromContext(req.Context()).Member("user").Value())
	})
	exchange(t, handler, http.MethodGet, "/", "", "traceparent", traceparent, "baggage", "user=ann")
	assert.Equal(t, parentID, seen.SpanID().String())

	outer := newRecorder(t)
	exchange(t, outer.before(handler.ServeHTTP), http.MethodGet, "/", "", "traceparent", traceparent, "baggage", "user=ann")
	assert.Equal(t, outer.span("GET").SpanContext, seen, "an outer layer's span stays current")
}

func TestGlobalsThatAreSetLaterTakeEffect(t *testing.T) {
	// The globals cannot be unset again, so the test runs in a process of its own.
	const marker = "TRACING_TEST_GLOBALS"
	if os.Getenv(marker) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), marker+"=1", "GORACE=atexit_sleep_ms=0")
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	instruments, err := tracing.NewInstruments(tracing.Options{})
	require.NoError(t, err)
	serve := serveOneCall(instruments)
	serve()

	r := newRecorder(t)
	otel.SetMeterProvider(r.opts.MeterProvider)
	serve()
	otel.SetTracerProvider(r.opts.TracerProvider)
	serve()
	assert.Equal(t, r.span("POST").SpanContext, r.span("tools/call echo").Parent)
	assert.EqualValues(t, 2, r.point(serverDuration).n)
	assert.EqualValues(t, 2, r.point("http.server.request.duration").n)

	otel.SetTextMapPropagator(propagation.Baggage{})
	req := httptest.NewRequest(http.MethodGet, "/", nil)
	req.Header.Set("traceparent", traceparent)
	instruments.Middleware(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), req)
	assert.False(t, r.span("GET").Parent.IsValid(), "the global propagator replaces W3C")
}
