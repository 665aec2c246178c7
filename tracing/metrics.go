package tracing

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/mcpsse/mcpsse/backend"
)

// metrics are the instruments beyond otelhttp's own.
type metrics struct {
	received, sent, sessions metric.Float64Histogram
	streams                  metric.Int64UpDownCounter
	replayed, lost           metric.Int64Counter
}

func newMetrics(provider metric.MeterProvider) (*metrics, error) {
	meter := provider.Meter(scopeName)
	var errs []error
	histogram := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300))
		errs = append(errs, err)
		return h
	}
	events := func(name, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithDescription(description), metric.WithUnit("{event}"))
		errs = append(errs, err)
		return c
	}
	streams, err := meter.Int64UpDownCounter("mcpsse.streams.open",
		metric.WithDescription("Event streams that are connected now."), metric.WithUnit("{stream}"))
	m := &metrics{
		received: histogram("mcp.server.operation.duration", "Time taken to handle a client's request or notification."),
		sent:     histogram("mcp.client.operation.duration", "Time that a request to the client waited for its answer."),
		sessions: histogram("mcp.server.session.duration", "Age of a session at its end."),
		streams:  streams,
		replayed: events("mcpsse.events.replayed", "Events sent to a client that had come back for them."),
		lost:     events("mcpsse.events.lost", "Events dropped before the client had them."),
	}
	if err := errors.Join(append(errs, err)...); err != nil {
		return nil, fmt.Errorf("option MeterProvider refused a metric: %w", err)
	}
	return m, nil
}

func (m *metrics) hooks() backend.Hooks {
	return backend.Hooks{
		SessionEnded:   m.sessionEnded,
		StreamOpened:   func(ctx context.Context, s backend.StreamInfo) { count(ctx, m.streams, s, 1) },
		StreamClosed:   func(ctx context.Context, s backend.StreamInfo) { count(ctx, m.streams, s, -1) },
		EventsReplayed: func(ctx context.Context, s backend.StreamInfo, n int) { count(ctx, m.replayed, s, n) },
		EventsLost:     func(ctx context.Context, s backend.StreamInfo, n int) { count(ctx, m.lost, s, n) },
	}
}

func (m *metrics) sessionEnded(ctx context.Context, session backend.SessionInfo, reason backend.EndReason) {
	if !m.sessions.Enabled(ctx) {
		return
	}
	attrs := []attribute.KeyValue{keyProtocol.String("http"), keyEndReason.String(string(reason))}
	age := max(time.Since(session.Created), 0) // another replica's clock may be ahead
	m.sessions.Record(ctx, age.Seconds(), metric.WithAttributes(appendRevisionLabel(attrs, session.Revision)...))
}

// counter is either kind of counter.
type counter interface {
	Enabled(ctx context.Context) bool
	Add(ctx context.Context, n int64, options ...metric.AddOption)
}

func count(ctx context.Context, c counter, stream backend.StreamInfo, n int) {
	if !c.Enabled(ctx) {
		return
	}
	kind := "call"
	if stream.Listening {
		kind = "listening"
	}
	attrs := appendRevisionLabel([]attribute.KeyValue{keyStreamKind.String(kind)}, stream.Revision)
	c.Add(ctx, int64(n), metric.WithAttributes(attrs...))
}
