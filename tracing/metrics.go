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
	*sink
	received, sent, sessions metric.Float64Histogram
	detached                 metric.Float64Histogram
	streams, openSessions    *level
	replayed, lost, refusals metric.Int64Counter
	reasons                  vocabulary
}

func newMetrics(s *sink) (*metrics, error) {
	meter := s.meters.Meter(scopeName)
	var errs []error
	histogram := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300))
		errs = append(errs, err)
		return h
	}
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithDescription(description), metric.WithUnit(unit))
		errs = append(errs, err)
		return c
	}
	upDown := func(name, unit, description string) *level {
		c, err := meter.Int64UpDownCounter(name, metric.WithDescription(description), metric.WithUnit(unit))
		errs = append(errs, err)
		return &level{counter: c, stack: &s.stack, series: map[streamLabels]levelSeries{}}
	}
	m := &metrics{
		sink:         s,
		received:     histogram("mcp.server.operation.duration", "Time taken to handle a client's request or notification."),
		sent:         histogram("mcp.client.operation.duration", "Time that a request to the client waited for its answer."),
		detached:     histogram("mcpsse.detached.duration", "Time taken by a call that ran apart from its request."),
		sessions:     histogram("mcp.server.session.duration", "Age of a session at its end."),
		streams:      upDown("mcpsse.streams.open", "{stream}", "Event streams that are connected now."),
		openSessions: upDown("mcpsse.sessions.open", "{session}", "Sessions opened less sessions ended. Sum it over all replicas."),
		refusals:     counter("mcpsse.refusals", "{request}", "HTTP requests that a layer has refused."),
		replayed:     counter("mcpsse.events.replayed", "{event}", "Events sent to a client that had come back for them."),
		lost:         counter("mcpsse.events.lost", "{event}", "Events dropped before the client had them."),
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("option MeterProvider refused a metric: %w", err)
	}
	return m, nil
}

func (m *metrics) hooks() backend.Hooks {
	return backend.Hooks{
		// Open sessions have no label for the revision, which an HTTP+SSE session learns after it has opened.
		SessionOpened:  func(ctx context.Context, _ backend.SessionInfo) { m.openSessions.add(ctx, streamLabels{}, 1) },
		Refused:        m.refused,
		SessionEnded:   m.sessionEnded,
		StreamOpened:   func(ctx context.Context, s backend.StreamInfo) { m.streams.add(ctx, labelsOf(s), 1) },
		StreamClosed:   func(ctx context.Context, s backend.StreamInfo) { m.streams.add(ctx, labelsOf(s), -1) },
		EventsReplayed: func(ctx context.Context, s backend.StreamInfo, n int) { m.count(ctx, m.replayed, s, n) },
		EventsLost:     func(ctx context.Context, s backend.StreamInfo, n int) { m.count(ctx, m.lost, s, n) },
	}
}

func (m *metrics) sessionEnded(ctx context.Context, session backend.SessionInfo, reason backend.EndReason) {
	m.openSessions.add(ctx, streamLabels{}, -1)
	if !m.sessions.Enabled(ctx) {
		return
	}
	attrs := []attribute.KeyValue{keyProtocol.String("http"), keyEndReason.String(string(reason))}
	attrs = appendText(attrs, keyStack, m.stack.get())
	age := max(time.Since(session.Created), 0) // another replica's clock may be ahead
	m.sessions.Record(ctx, age.Seconds(), metric.WithAttributes(appendRevisionLabel(attrs, session.Revision)...))
}

// refused has a bound on reasons although they should be few, since any plugin can give one.
func (m *metrics) refused(ctx context.Context, refusal backend.RefusalInfo) {
	if !m.refusals.Enabled(ctx) {
		return
	}
	attrs := []attribute.KeyValue{
		keyLayer.String(m.name(refusal.Layer)),
		keyReason.String(m.reasons.label(m.name(refusal.Reason), succeeded)),
		keyHTTPStatus.Int(refusal.Status),
	}
	m.refusals.Add(ctx, 1, metric.WithAttributes(appendText(attrs, keyStack, m.stack.get())...))
}

func (m *metrics) count(ctx context.Context, c metric.Int64Counter, stream backend.StreamInfo, n int) {
	if c.Enabled(ctx) {
		c.Add(ctx, int64(n), labelsOf(stream).option(m.stack.get()))
	}
}

func labelsOf(stream backend.StreamInfo) streamLabels {
	kind := "call"
	if stream.Listening {
		kind = "listening"
	}
	return streamLabels{kind, revisionLabel(stream.Revision)}
}
