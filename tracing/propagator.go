package tracing

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

var w3c = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})

// propagator moves trace context in and out of headers and _meta. It looks at
// the global propagator at each use, since that may be set at any time.
type propagator struct{ chosen propagation.TextMapPropagator }

func (p propagator) current() (current propagation.TextMapPropagator, isW3C bool) {
	if p.chosen != nil {
		return p.chosen, false
	}
	if global := otel.GetTextMapPropagator(); len(global.Fields()) > 0 {
		return global, false
	}
	return w3c, true
}

// fromHeader returns r with the trace context of its headers.
func (p propagator) fromHeader(r *http.Request) *http.Request {
	current, isW3C := p.current()
	if isW3C && r.Header["Traceparent"] == nil && r.Header["Baggage"] == nil {
		return r
	}
	return r.WithContext(current.Extract(r.Context(), headerCarrier{propagation.HeaderCarrier(r.Header)}))
}

// headerCarrier counts a header that a proxy has repeated once.
type headerCarrier struct{ propagation.HeaderCarrier }

// Get gives nothing for two different values of traceparent, so that a new
// trace starts. A fault in telemetry must not fail a request.
func (c headerCarrier) Get(key string) string {
	if key == "traceparent" {
		value, _ := protocol.SingleValue(c.HeaderCarrier["Traceparent"])
		return value
	}
	return once(c.HeaderCarrier.Get(key))
}

func (c headerCarrier) Values(key string) []string {
	values := slices.Clone(c.HeaderCarrier.Values(key))
	for i, line := range values {
		values[i] = once(line)
	}
	return slices.Compact(values)
}

// once returns the value that line repeats, or else line.
func once(line string) string {
	for value := range protocol.RepeatedValues(line) {
		return value
	}
	return line
}

// fromMeta returns ctx with the trace context of a message's _meta.
func (p propagator) fromMeta(ctx context.Context, meta []byte) context.Context {
	if len(meta) == 0 {
		return ctx
	}
	current, isW3C := p.current()
	if isW3C && !mayHaveKey(meta, "traceparent") && !mayHaveKey(meta, "baggage") {
		return ctx
	}
	return current.Extract(ctx, metaCarrier(meta))
}

// mayHaveKey spares most JSON a scan: a key of letters is there as it is, or escaped.
func mayHaveKey(object []byte, key string) bool {
	return bytes.Contains(object, []byte(key)) || bytes.Contains(object, []byte(`\u00`))
}

// intoParams returns params with the trace context of ctx in their _meta.
// Baggage stays behind: it may hold what the server's own layers put there.
func (p propagator) intoParams(ctx context.Context, params []byte) []byte {
	current, _ := p.current()
	fields := propagation.MapCarrier{}
	current.Inject(baggage.ContextWithoutBaggage(ctx), fields)
	// Bad params stay as they are, for the transport to refuse.
	if len(fields) == 0 || !jsonrpc.IsParams(params) {
		return params
	}
	meta := jsonrpc.Member(params, "_meta")
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		meta = jsonrpc.WithMember(meta, key, jsonrpc.AppendString(nil, fields[key]))
	}
	return jsonrpc.WithMember(params, "_meta", meta)
}

// metaCarrier reads the string members of a _meta object.
type metaCarrier []byte

func (c metaCarrier) Get(key string) string { return jsonrpc.StringMember(c, key) }

func (metaCarrier) Set(string, string) {}

func (c metaCarrier) Keys() []string {
	var keys []string
	for key := range jsonrpc.Members(c) {
		keys = append(keys, string(key))
	}
	return keys
}

// headerPropagator is a propagator in the form that otelhttp takes.
type headerPropagator struct {
	propagation.TextMapPropagator // a server only extracts
	source                        propagator
}

func (h headerPropagator) Extract(ctx context.Context, carrier propagation.TextMapCarrier) context.Context {
	if header, ok := carrier.(propagation.HeaderCarrier); ok {
		carrier = headerCarrier{header}
	}
	current, _ := h.source.current()
	return current.Extract(ctx, carrier)
}
