package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/tracing"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	secret    = "0123456789abcdef0123456789abcdef"
	sessionID = "session_a_1800000000000_" + secret

	traceID     = "11111111111111111111111111111111"
	parentID    = "2222222222222222"
	traceparent = "00-" + traceID + "-" + parentID + "-01"
)

// recorder is an OpenTelemetry SDK that keeps everything, what its sampler saw included.
type recorder struct {
	t        *testing.T
	opts     tracing.Options
	exporter *tracetest.InMemoryExporter
	reader   *sdkmetric.ManualReader

	mu      sync.Mutex
	sampled []attribute.KeyValue
}

func newRecorder(t *testing.T) *recorder {
	r := &recorder{t: t, exporter: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
	r.opts.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.exporter), sdktrace.WithSampler(r))
	r.opts.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	return r
}

func (r *recorder) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sampled = append(r.sampled, p.Attributes...)
	return sdktrace.ParentBased(sdktrace.AlwaysSample()).ShouldSample(p)
}

func (*recorder) Description() string { return "recorder" }

func (r *recorder) instruments() tracing.Instruments {
	instruments, err := tracing.NewInstruments(r.opts)
	require.NoError(r.t, err)
	return instruments
}

// span returns the only span of that name.
func (r *recorder) span(name string) tracetest.SpanStub {
	r.t.Helper()
	var found tracetest.SpanStubs
	for _, span := range r.exporter.GetSpans() {
		if span.Name == name {
			found = append(found, span)
		}
	}
	require.Len(r.t, found, 1, "spans named %q", name)
	return found[0]
}

type attributes = map[string]string

func flatten(kvs []attribute.KeyValue) attributes {
	flat := attributes{}
	for _, kv := range kvs {
		flat[string(kv.Key)] = kv.Value.String()
	}
	return flat
}

// point is one series: a counter's value, or a histogram's count and sum.
type point struct {
	labels attributes
	n      int64
	sum    float64
}

func (r *recorder) metrics() map[string][]point {
	var collected metricdata.ResourceMetrics
	require.NoError(r.t, r.reader.Collect(context.Background(), &collected))
	all := map[string][]point{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					all[m.Name] = append(all[m.Name], point{flatten(p.Attributes.ToSlice()), int64(p.Count), p.Sum})
				}
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					all[m.Name] = append(all[m.Name], point{labels: flatten(p.Attributes.ToSlice()), n: p.Value})
				}
			}
		}
	}
	return all
}

// point returns the only series of a metric.
func (r *recorder) point(name string) point {
	r.t.Helper()
	points := r.metrics()[name]
	require.Len(r.t, points, 1, name)
	return points[0]
}

// totals sums a metric by the values of one label.
func (r *recorder) totals(name, label string) map[string]int64 {
	totals := map[string]int64{}
	for _, p := range r.metrics()[name] {
		totals[p.labels[label]] += p.n
	}
	return totals
}

// everything is all the text that reached the SDK.
func (r *recorder) everything() string {
	var all strings.Builder
	for _, span := range r.exporter.GetSpans() {
		fmt.Fprintln(&all, span.Name, span.Status, flatten(span.Attributes))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, kv := range r.sampled {
		fmt.Fprintln(&all, kv.Value.String())
	}
	fmt.Fprintln(&all, r.metrics())
	return all.String()
}

var errRefused = errors.New("refused")

type refusingProvider struct{ metricnoop.MeterProvider }

func (refusingProvider) Meter(string, ...metric.MeterOption) metric.Meter { return refusingMeter{} }

type refusingMeter struct{ metricnoop.Meter }

func (refusingMeter) Int64Counter(string, ...metric.Int64CounterOption) (metric.Int64Counter, error) {
	return nil, errRefused
}

func TestARefusedMetricNamesTheOption(t *testing.T) {
	_, err := tracing.NewInstruments(tracing.Options{MeterProvider: refusingProvider{}})
	require.ErrorIs(t, err, errRefused)
	require.ErrorContains(t, err, "MeterProvider")
}
