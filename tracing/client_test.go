package tracing_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// client keeps the params of the last request, and answers it with err.
type client struct {
	backend.Client
	params string
	err    error
}

func (*client) Notify(context.Context, string, json.RawMessage) error { return nil }

func (c *client) Call(_ context.Context, _ string, params json.RawMessage) (json.RawMessage, error) {
	c.params = string(params)
	return []byte(`{}`), c.err
}

// elicit runs a tool that reports progress and then asks the client.
func (r *recorder) elicit(meta, params string, answer error) (sent string) {
	c := &client{err: answer}
	req := request("tools/call", "confirm")
	req.Client, req.Meta = c, []byte(meta)
	_, err := r.instruments().Wrap(backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
		require.NoError(r.t, req.Notify(ctx, "notifications/progress", nil))
		return req.Call(ctx, "elicitation/create", []byte(params))
	})).Handle(r.t.Context(), req)
	assert.Equal(r.t, answer, err)
	assert.Same(r.t, c, req.Client, "the caller's request must not change")
	return c.params
}

func TestARequestToTheClientIsAChildSpan(t *testing.T) {
	r := newRecorder(t)
	r.elicit("", "", nil)
	assert.Len(t, r.exporter.GetSpans(), 2)
	span := r.span("elicitation/create")
	assert.Equal(t, trace.SpanKindClient, span.SpanKind)
	assert.Equal(t, r.span("tools/call confirm").SpanContext, span.Parent)
	assert.Equal(t, attributes{
		"mcp.method.name": "elicitation/create", "mcp.protocol.version": "2025-11-25", "mcp.session.id": protocol.Digest(sessionID),
	}, mcpOnly(flatten(span.Attributes)))
}

func TestARequestUnderAForeignContextKeepsItsParent(t *testing.T) {
	r := newRecorder(t)
	_, err := r.instruments().Wrap(backend.HandlerFunc(func(_ context.Context, req *backend.Request) (json.RawMessage, error) {
		return req.Call(context.Background(), "roots/list", nil)
	})).Handle(t.Context(), &backend.Request{Method: "ping", Client: &client{}})
	require.NoError(t, err)
	assert.Equal(t, r.span("ping").SpanContext, r.span("roots/list").Parent)
}

func TestTheClientGetsTheTraceButNoBaggage(t *testing.T) {
	for params, want := range map[string]string{
		"":                 `{"_meta":{"traceparent":%q}}`,
		"null":             `{"_meta":{"traceparent":%q}}`,
		`{"message": "?"}`: `{"message":"?","_meta":{"traceparent":%q}}`,
		`{"_meta":{"progressToken":1,"traceparent":"old"}}`: `{"_meta":{"progressToken":1,"traceparent":%q}}`,
	} {
		r := newRecorder(t)
		sent := r.elicit(`{"baggage":"user=ann"}`, params, nil)
		span := r.span("elicitation/create").SpanContext
		assert.JSONEq(t, fmt.Sprintf(want, fmt.Sprintf("00-%s-%s-01", span.TraceID(), span.SpanID())), sent)
	}
}

func TestParamsStayAsTheyAreIfBadOrUntraced(t *testing.T) {
	for _, params := range []string{`[1]`, `{"a":`, `{"a":1,"a":2}`} {
		assert.Equal(t, params, newRecorder(t).elicit("", params, nil))
	}
	r := newRecorder(t)
	r.opts.TracerProvider = tracenoop.NewTracerProvider()
	assert.Equal(t, `{}`, r.elicit("", `{}`, nil))
	assert.EqualValues(t, 1, r.point("mcp.client.operation.duration").n, "metrics need no tracer")
}

func TestEveryFailedRequestToTheClientIsAnError(t *testing.T) {
	r := newRecorder(t)
	r.elicit("", "", &backend.Error{Code: backend.CodeMethodNotFound, Message: "no"})
	r.assertOutcome("elicitation/create", "mcp.client.operation.duration", "-32601", "-32601", "no")

	for errorType, err := range map[string]error{
		"cancelled": context.Canceled, "timeout": context.DeadlineExceeded,
		"closed": backend.ErrClosed, "unsupported": errors.ErrUnsupported, "_OTHER": errRefused,
	} {
		r := newRecorder(t)
		r.elicit("", "", err)
		r.assertOutcome("elicitation/create", "mcp.client.operation.duration", "", errorType, err.Error())
	}
}
