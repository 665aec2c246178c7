package tracing

import (
	"net/http"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpsse/mcpsse/backend"
)

// Options say where telemetry goes. The zero value follows OpenTelemetry's
// globals, also when they are set later, and costs next to nothing until then.
type Options struct {
	// TracerProvider receives the spans. Nil means the global one.
	TracerProvider trace.TracerProvider
	// MeterProvider receives the metrics. Nil means the global one.
	MeterProvider metric.MeterProvider
	// Propagator reads trace context from HTTP headers and from params._meta.
	// Nil means the global one or, while that propagates nothing, W3C Trace
	// Context and Baggage.
	// An empty composite propagator ignores what clients send.
	Propagator propagation.TextMapPropagator
	// RevealSessionID puts session ids on spans in place of their digests.
	// Whoever reads the spans can then use any session that has no owner.
	RevealSessionID bool
	// Name is the label mcpsse.stack of every metric. In a stack the default is the
	// route of its first request, so name a stack that is mounted at several.
	// Also name one whose router is not gorilla/mux and sets no Request.Pattern.
	Name string
}

// New returns a middleware for any MCP handler. It makes a span of each HTTP
// request and adds the MCP attributes of the message that the handler has read.
// It never reads a body itself.
func New(options Options) (func(http.Handler) http.Handler, error) {
	return newHTTPSpans(newSink(options), nil).middleware, nil
}

// Instruments are the three parts that observe the core. The middleware package
// installs them as one plugin.
type Instruments struct {
	// Middleware makes a span of each HTTP request.
	Middleware func(http.Handler) http.Handler
	// Wrap makes a span of each message from a client, and of each request to
	// the client in the course of one, and measures how long they take.
	Wrap func(backend.Handler) backend.Handler
	// Hooks measure sessions, open streams, replayed and lost events, refusals,
	// and the calls that run apart from their request.
	Hooks backend.Hooks
}

// NewInstruments returns the instruments for the core. It fails if the meter
// provider refuses a metric.
func NewInstruments(options Options) (Instruments, error) {
	s := newSink(options)
	m, err := newMetrics(s)
	if err != nil {
		return Instruments{}, err
	}
	messages, hooks := newMessageSpans(s, m), m.hooks()
	hooks.DetachedEnded = messages.detachedEnded
	return Instruments{
		Middleware: newHTTPSpans(s, m).middleware,
		Wrap:       messages.wrap,
		Hooks:      hooks,
	}, nil
}
