//go:build linux

package main

import (
	"context"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/backend/mcpgo"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

// newMCPSSE leaves every option at its default.
func newMCPSSE(s settings) (subject, error) {
	ctx := context.Background()
	var b backend.Handler = quickJSON
	var options middleware.Options
	var announce func() error
	var err error
	edits := []middleware.Edit{middleware.Remove(middleware.Tracing)}
	switch s.serve {
	case serverAdapter:
		server := newSDKServer()
		b, announce = gosdk.New(server), announceBySDK(server)
	case serverOnMCPGo:
		server := newMCPGoServer()
		b, announce = mcpgo.New(server), announceByMCPGo(server)
	case serverStdJSON:
		b = standardJSON
	case serverTracing:
		edits = nil
	case serverRecording:
		edits = nil
		options.Tracing.TracerProvider = trace.NewTracerProvider(trace.WithBatcher(tracetest.NewNoopExporter()))
		options.Tracing.MeterProvider = metric.NewMeterProvider(metric.WithReader(metric.NewManualReader()))
	case serverPlugins:
		if edits[0], err = allPlugins(ctx, &options); err != nil {
			return subject{}, err
		}
	case serverRedis:
		if options.Core.Store, err = redisstore.New(ctx, redis.NewClient(&redis.Options{Addr: s.redisAt}), redisstore.Options{}); err != nil {
			return subject{}, err
		}
	}
	stack, err := middleware.New(b, options, edits...)
	if announce == nil {
		announce = func() error { return stack.Broadcast(ctx, announcement, nil) }
	}
	return subject{handler: stack, announce: announce}, err
}
