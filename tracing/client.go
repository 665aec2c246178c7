package tracing

import (
	"context"
	"encoding/json"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpsse/mcpsse/backend"
)

// client makes a span of each request to the client. Notifications get none:
// progress and log messages would drown the trace.
type client struct {
	backend.Client
	spans  *messageSpans
	req    *backend.Request
	parent trace.Span
}

func (c *client) Call(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = trace.ContextWithSpan(ctx, c.parent)
	}
	op := c.spans.newOperation(c.req, method, "", c.spans.metrics.sent)
	ctx, op.span = c.spans.tracer.Start(ctx, op.subject.spanName(),
		trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(op.attributes(c.req.Session)...))
	ended := panicked
	defer func() { op.end(ctx, ended) }()

	result, err := c.Client.Call(ctx, method, c.spans.intoParams(ctx, params))
	ended = answered(err)
	return result, err
}
