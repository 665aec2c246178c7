package tracing

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// redactingProvider stands between otelhttp and the real provider. otelhttp
// copies the URL and headers into the attributes that start a span; cleaning
// them here keeps them from samplers and processors, and leaves the request alone.
type redactingProvider struct {
	trace.TracerProvider
	redactor redactor
}

func (p redactingProvider) Tracer(name string, options ...trace.TracerOption) trace.Tracer {
	return redactingTracer{p.TracerProvider.Tracer(name, options...), p.redactor}
}

type redactingTracer struct {
	trace.Tracer
	redactor redactor
}

func (t redactingTracer) Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	config := trace.NewSpanStartConfig(options...)
	attrs := slices.Clone(config.Attributes())
	for i, attr := range attrs {
		switch {
		case attr.Key == keyQuery:
			attrs[i] = keyQuery.String(t.redactor.query(attr.Value.AsString()))
		case attr.Value.Type() == attribute.STRING:
			attrs[i] = attr.Key.String(t.redactor.text(attr.Value.AsString()))
		}
	}
	// otelhttp asks for links and a new root only under options that are not set here.
	return t.Tracer.Start(ctx, name, trace.WithAttributes(attrs...),
		trace.WithSpanKind(config.SpanKind()), trace.WithTimestamp(config.Timestamp()))
}
