package tracing

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// attributeRoom is enough for all the attributes of one span or measurement.
const attributeRoom = 12

// messageSpans makes a span and a measurement of each MCP message.
type messageSpans struct {
	*sink
	tracer  trace.Tracer
	metrics *metrics
	labels  labels
}

func newMessageSpans(s *sink, m *metrics) *messageSpans {
	return &messageSpans{sink: s, tracer: s.tracers.Tracer(scopeName), metrics: m}
}

func (m *messageSpans) wrap(next backend.Handler) backend.Handler {
	return backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
		if m.off() {
			return next.Handle(m.fromMeta(ctx, req.Meta), req)
		}
		return m.handle(ctx, req, next)
	})
}

func (m *messageSpans) handle(ctx context.Context, req *backend.Request, next backend.Handler) (json.RawMessage, error) {
	op := m.newOperation(req, req.Method, req.Name, m.metrics.received)
	attrs := appendText(op.attributes(req.Session), keyRequestID, m.requestID(req.ID))
	options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(appendClient(attrs, req.HTTP)...)}

	ambient := trace.SpanContextFromContext(ctx)
	ctx = m.fromMeta(ctx, req.Meta)
	if ambient.IsValid() && !ambient.Equal(trace.SpanContextFromContext(ctx)) {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: ambient}))
	}
	ctx, op.span = m.tracer.Start(ctx, op.subject.spanName(), options...)

	// A panic is not recovered here, so that it keeps its stack.
	ended := panicked
	defer func() { op.end(ctx, ended) }()

	traced := *req
	if req.Client != nil {
		traced.Client = &client{Client: req.Client, spans: m, req: req, parent: op.span}
	}
	result, err := next.Handle(ctx, &traced)
	ended = handled(ctx, req, result, err)
	if req.Method == protocol.MethodInitialize && err == nil {
		op.revision = cmp.Or(jsonrpc.StringMember(result, "protocolVersion"), op.revision)
		op.span.SetAttributes(appendText(nil, keyRevision, m.name(op.revision))...)
	}
	return result, err
}

// detachedEnded describes a call that has run apart from its request. Its span is internal
// and its metric another, so that what counts the server's operations counts only requests.
func (m *messageSpans) detachedEnded(ctx context.Context, call backend.DetachedInfo) {
	if m.off() {
		return
	}
	req := call.Request
	op := m.newOperation(req, req.Method, req.Name, m.metrics.detached)
	op.start = op.start.Add(-call.Duration)
	ctx, op.span = m.tracer.Start(ctx, "detached "+op.subject.spanName(), trace.WithTimestamp(op.start), trace.WithAttributes(op.attributes(nil)...))
	switch {
	case call.Cancelled:
		op.end(ctx, cancelled)
	case call.Failure != nil:
		op.end(ctx, handled(ctx, req, nil, call.Failure))
	default:
		op.end(ctx, handled(ctx, req, call.Result, nil))
	}
}

// operation is one message under way, in either direction.
type operation struct {
	spans    *messageSpans
	subject  subject
	revision string
	http     *http.Request
	start    time.Time
	duration metric.Float64Histogram
	span     trace.Span
}

func (m *messageSpans) newOperation(req *backend.Request, method, name string, duration metric.Float64Histogram) operation {
	return operation{spans: m, subject: m.subject(method, name), revision: req.Revision, http: req.HTTP, start: time.Now(), duration: duration}
}

// attributes returns what a span starts with, in either direction.
func (op *operation) attributes(session backend.Session) []attribute.KeyValue {
	attrs := op.subject.appendTo(make([]attribute.KeyValue, 0, attributeRoom))
	attrs = appendText(attrs, keyRevision, op.spans.name(op.revision))
	if session != nil {
		attrs = append(attrs, keySession.String(op.spans.sessionID(session.ID())))
	}
	return appendNetwork(attrs, op.http)
}

func (op *operation) end(ctx context.Context, o outcome) {
	if op.duration.Enabled(ctx) {
		labels := &op.spans.labels
		attrs := labels.subject(op.subject, o.evidence).appendTo(make([]attribute.KeyValue, 0, attributeRoom))
		attrs = labels.outcome(o).appendTo(appendNetwork(appendRevisionLabel(attrs, op.revision), op.http))
		attrs = appendText(attrs, keyStack, op.spans.stack.get())
		op.duration.Record(ctx, time.Since(op.start).Seconds(), metric.WithAttributeSet(attribute.NewSet(attrs...)))
	}
	op.span.SetAttributes(o.appendTo(nil)...)
	if o.errorType != "" {
		op.span.SetStatus(codes.Error, op.spans.text(o.description))
	}
	op.span.End()
}
