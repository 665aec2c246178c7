//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

// newMCPSSE leaves every option at its default.
func newMCPSSE(s settings) (subject, error) {
	ctx := context.Background()
	var b backend.Handler = backend.HandlerFunc(handle)
	var options middleware.Options
	var announce func() error
	var err error
	edits := []middleware.Edit{middleware.Remove(middleware.Tracing)}
	switch s.serve {
	case serverAdapter:
		server := newSDKServer()
		b, announce = gosdk.New(server), announceBySDK(server)
	case serverTracing:
		edits = nil
	case serverRecording:
		edits = nil
		options.Tracing.TracerProvider = trace.NewTracerProvider(trace.WithBatcher(tracetest.NewNoopExporter()))
		options.Tracing.MeterProvider = metric.NewMeterProvider(metric.WithReader(metric.NewManualReader()))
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

type toolArguments struct {
	Text string `json:"text"`
	N    int    `json:"n"`
}

type toolParams struct {
	Arguments toolArguments `json:"arguments"`
	Meta      struct {
		ProgressToken string `json:"progressToken"`
	} `json:"_meta"`
}

type toolResult struct {
	Content    []textContent `json:"content"`
	ResultType string        `json:"resultType,omitempty"`
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

type progressParams struct {
	ProgressToken string `json:"progressToken"`
	Progress      int    `json:"progress"`
	Total         int    `json:"total"`
	Message       string `json:"message"`
}

// handle is a backend without an SDK. It decodes and encodes structs by reflection, as a user's would.
func handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if req.Method == "initialize" {
		return fmt.Appendf(nil, `{"protocolVersion":%q,"capabilities":{"tools":{}},"serverInfo":{"name":"bench","version":"1"}}`, req.Revision), nil
	}
	if req.Method != "tools/call" {
		return nil, &backend.Error{Code: backend.CodeMethodNotFound, Message: "method not found"}
	}
	var arguments toolArguments
	if err := jsonv2.Unmarshal(req.Arguments, &arguments); err != nil {
		return nil, &backend.Error{Code: backend.CodeInvalidParams, Message: err.Error()}
	}
	if req.Name == "count" {
		if err := count(ctx, req, arguments.N); err != nil {
			return nil, err
		}
		arguments.Text = countedText
	}
	result := &toolResult{Content: []textContent{{Type: "text", Text: arguments.Text}}}
	if req.Session == nil {
		result.ResultType = "complete"
	}
	return jsonv2.Marshal(result)
}

func count(ctx context.Context, req *backend.Request, n int) error {
	params := progressParams{Total: n, Message: progressMessage}
	if err := jsonv2.Unmarshal(req.Meta, &params); err != nil { // for the token
		return err
	}
	var data bytes.Buffer // Notify keeps no reference to it
	encoder := json.NewEncoder(&data)
	for params.Progress = 1; params.Progress <= n; params.Progress++ {
		data.Reset()
		if err := encoder.Encode(&params); err != nil {
			return err
		}
		if err := req.Notify(ctx, "notifications/progress", data.Bytes()); err != nil {
			return err
		}
	}
	return nil
}
