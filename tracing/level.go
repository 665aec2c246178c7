package tracing

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// level is an up-down counter that stays balanced although the provider may be
// installed, and the stack may get its name, between an up and its down.
type level struct {
	counter metric.Int64UpDownCounter
	stack   *stackName

	mu     sync.Mutex
	series map[streamLabels]levelSeries
}

type levelSeries struct {
	value    int64
	reported int64  // what the counter has been told
	stack    string // under which name
}

func (l *level) add(ctx context.Context, labels streamLabels, n int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.series[labels]
	s.value += n
	l.series[labels] = l.report(ctx, labels, s)
}

// refresh reports all that is outstanding.
func (l *level) refresh(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for labels, s := range l.series {
		l.series[labels] = l.report(ctx, labels, s)
	}
}

func (l *level) report(ctx context.Context, labels streamLabels, s levelSeries) levelSeries {
	if !l.counter.Enabled(ctx) {
		return s
	}
	stack := l.stack.get()
	if stack != s.stack && s.reported != 0 {
		l.counter.Add(ctx, -s.reported, labels.option(s.stack))
		s.reported = 0
	}
	l.counter.Add(ctx, s.value-s.reported, labels.option(stack))
	return levelSeries{value: s.value, reported: s.value, stack: stack}
}

// streamLabels are the labels of a stream's metrics. The zero value has none.
type streamLabels struct{ kind, revision string }

func (l streamLabels) option(stack string) metric.MeasurementOption {
	attrs := appendText(make([]attribute.KeyValue, 0, 3), keyStreamKind, l.kind)
	return metric.WithAttributes(appendText(appendText(attrs, keyRevision, l.revision), keyStack, stack)...)
}
