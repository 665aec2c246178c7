package tracing

import (
	"reflect"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
)

const scopeName = "github.com/mcpsse/mcpsse/tracing"

// sink is the options with their defaults filled in.
type sink struct {
	redactor
	propagator
	tracers trace.TracerProvider
	meters  metric.MeterProvider
	stack   stackName

	tracersOff, metersOff func() bool
}

func newSink(options Options) *sink {
	s := &sink{
		redactor:   redactor{reveal: options.RevealSessionID},
		propagator: propagator{chosen: options.Propagator},
		tracers:    options.TracerProvider,
		meters:     options.MeterProvider,
	}
	s.stack.set(s.name(options.Name))
	if s.tracers == nil {
		s.tracers = otel.GetTracerProvider()
	}
	if s.meters == nil {
		s.meters = otel.GetMeterProvider()
	}
	s.tracersOff = watch[trace.TracerProvider](s.tracers, tracenoop.NewTracerProvider(), otel.GetTracerProvider)
	s.metersOff = watch[metric.MeterProvider](s.meters, metricnoop.NewMeterProvider(), otel.GetMeterProvider)
	return s
}

// off reports whether all telemetry would be thrown away, so none need be made.
func (s *sink) off() bool { return s.tracersOff() && s.metersOff() }

// watch returns a func that reports whether provider discards everything: it is
// noop, or it is the global placeholder and nothing has been installed since.
//
// OpenTelemetry has no API that tells the placeholder from a real provider, so
// it is known by its package. Should that move, only the shortcut is lost.
func watch[P comparable](provider, noop P, global func() P) func() bool {
	if t := reflect.TypeOf(provider); t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "go.opentelemetry.io/otel/internal/global" {
		return func() bool { return global() == provider }
	}
	off := provider == noop
	return func() bool { return off }
}
