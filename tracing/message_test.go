package tracing_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

const serverDuration = "mcp.server.operation.duration"

type session struct{ backend.Session }

func (session) ID() string { return sessionID }

func request(method, name string) *backend.Request {
	return &backend.Request{
		Method: method, Name: name, ID: []byte("7"), Revision: "2025-11-25",
		HTTP: httptest.NewRequest(http.MethodPost, "/mcp", nil), Session: session{},
	}
}

func returning(result string, err error) backend.HandlerFunc {
	return func(context.Context, *backend.Request) (json.RawMessage, error) { return []byte(result), err }
}

// handle passes one request through Wrap and returns the context that the backend got.
func (r *recorder) handle(ctx context.Context, req *backend.Request) (inner context.Context) {
	_, err := r.instruments().Wrap(backend.HandlerFunc(func(ctx context.Context, _ *backend.Request) (json.RawMessage, error) {
		inner = ctx
		return nil, nil
	})).Handle(ctx, req)
	require.NoError(r.t, err)
	return inner
}

func TestAToolCallFollowsTheConventions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder(t)
		_, err := r.instruments().Wrap(backend.HandlerFunc(func(context.Context, *backend.Request) (json.RawMessage, error) {
			time.Sleep(3 * time.Second)
			return nil, nil
		})).Handle(t.Context(), request("tools/call", "echo"))
		require.NoError(t, err)

		want := attributes{
			"mcp.method.name": "tools/call", "gen_ai.tool.name": "echo", "gen_ai.operation.name": "execute_tool", "mcp.protocol.version": "2025-11-25",
			"network.transport": "tcp", "network.protocol.name": "http", "network.protocol.version": "1.1",
		}
		assert.Equal(t, point{want, 1, 3}, r.point(serverDuration))

		want["jsonrpc.request.id"], want["mcp.session.id"] = "7", protocol.Digest(sessionID)
		want["client.address"], want["client.port"] = "192.0.2.1", "1234"
		span := r.span("tools/call echo")
		assert.Equal(t, want, flatten(span.Attributes))
		assert.Equal(t, trace.SpanKindServer, span.SpanKind)
		assert.Equal(t, codes.Unset, span.Status.Code)
	})
}

func TestPromptsNameTheirSpanAndResourcesDoNot(t *testing.T) {
	r := newRecorder(t)
	r.handle(t.Context(), request("prompts/get", "greet"))
	r.handle(t.Context(), request("resources/read", "file:///a"))
	r.handle(t.Context(), &backend.Request{Method: "notifications/initialized"})
	assert.Equal(t, "greet", flatten(r.span("prompts/get greet").Attributes)["gen_ai.prompt.name"])
	assert.Equal(t, "file:///a", flatten(r.span("resources/read").Attributes)["mcp.resource.uri"])
	assert.Equal(t, attributes{"mcp.method.name": "notifications/initialized"}, flatten(r.span("notifications/initialized").Attributes))
	assert.Equal(t, map[string]int64{"greet": 1, "": 2}, r.totals(serverDuration, "gen_ai.prompt.name"))
	assert.Equal(t, map[string]int64{"": 3}, r.totals(serverDuration, "mcp.resource.uri"))
}

func TestInitializeReportsTheRevisionOfItsResult(t *testing.T) {
	r := newRecorder(t)
	_, err := r.instruments().Wrap(returning(`{"protocolVersion":"2025-03-26"}`, nil)).Handle(t.Context(), request("initialize", ""))
	require.NoError(t, err)
	assert.Equal(t, "2025-03-26", flatten(r.span("initialize").Attributes)["mcp.protocol.version"])
	assert.Equal(t, "2025-03-26", r.point(serverDuration).labels["mcp.protocol.version"])
}

func TestTheNetworkIsDescribed(t *testing.T) {
	unix := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.UnixAddr{})
	for want, req := range map[string]*http.Request{
		"tcp 1.0 ::1":      {ProtoMajor: 1, RemoteAddr: "[::1]:80"},
		"tcp 2 192.0.2.9":  {ProtoMajor: 2, RemoteAddr: "192.0.2.9"},
		"quic 3 192.0.2.9": {ProtoMajor: 3, RemoteAddr: "192.0.2.9:1"},
		"unix 1.1 ":        (&http.Request{ProtoMajor: 1, ProtoMinor: 1, RemoteAddr: "@"}).WithContext(unix),
	} {
		r := newRecorder(t)
		r.handle(t.Context(), &backend.Request{Method: "ping", HTTP: req})
		attrs := flatten(r.span("ping").Attributes)
		assert.Equal(t, want, attrs["network.transport"]+" "+attrs["network.protocol.version"]+" "+attrs["client.address"])
	}
}

func TestMetaIsTheParentAndTheHTTPSpanALink(t *testing.T) {
	for _, key := range []string{"traceparent", `trace\u0070arent`} {
		r := newRecorder(t)
		ctx, ambient := r.opts.TracerProvider.Tracer("").Start(t.Context(), "POST")
		req := request("ping", "")
		req.Meta = []byte(`{"progressToken":1,"` + key + `":"` + traceparent + `","tracestate":"a=b"}`)
		inner := r.handle(ctx, req)

		span := r.span("ping")
		assert.Equal(t, parentID, span.Parent.SpanID().String())
		assert.Equal(t, traceID, span.SpanContext.TraceID().String())
		assert.Equal(t, "a=b", span.SpanContext.TraceState().String())
		assert.Equal(t, span.SpanContext, trace.SpanContextFromContext(inner))
		require.Len(t, span.Links, 1)
		assert.Equal(t, ambient.SpanContext(), span.Links[0].SpanContext)
	}
}

func TestWithoutAUsableTraceparentTheHTTPSpanIsTheParent(t *testing.T) {
	for meta, user := range map[string]string{"": "", `{}`: "", `null`: "", `{"traceparent":5}`: "", `{"traceparent":"x"}`: "", `{"baggage":"user=ann"}`: "ann"} {
		r := newRecorder(t)
		ctx, ambient := r.opts.TracerProvider.Tracer("").Start(t.Context(), "POST")
		inner := r.handle(ctx, &backend.Request{Method: "ping", Meta: []byte(meta)})
		assert.Equal(t, ambient.SpanContext(), r.span("ping").Parent, meta)
		assert.Empty(t, r.span("ping").Links, meta)
		assert.Equal(t, user, baggage.FromContext(inner).Member("user").Value())
	}
}

// keyLister is a propagator that, like Jaeger's, needs to list the keys.
type keyLister struct {
	propagation.Baggage
	keys *[]string
}

func (l keyLister) Extract(ctx context.Context, carrier propagation.TextMapCarrier) context.Context {
	*l.keys = carrier.Keys()
	return ctx
}

func TestAChosenPropagatorReplacesW3C(t *testing.T) {
	r := newRecorder(t)
	var keys []string
	r.opts.Propagator = keyLister{keys: &keys}
	r.handle(t.Context(), &backend.Request{Method: "ping", Meta: []byte(`{"a":1,"traceparent":"` + traceparent + `"}`)})
	assert.Equal(t, []string{"a", "traceparent"}, keys)
	assert.False(t, r.span("ping").Parent.IsValid())

	exchange(t, r.before(echoBody), http.MethodGet, "/", "", "traceparent", traceparent)
	assert.False(t, r.span("GET").Parent.IsValid())
}

// assertOutcome checks that the span and the metric agree on how an operation ended.
func (r *recorder) assertOutcome(spanName, metricName, code, errorType, description string) {
	r.t.Helper()
	span := r.span(spanName)
	for _, attrs := range []attributes{flatten(span.Attributes), r.point(metricName).labels} {
		assert.Equal(r.t, code, attrs["rpc.status_code"])
		assert.Equal(r.t, errorType, attrs["error.type"])
	}
	assert.Equal(r.t, errorType != "", span.Status.Code == codes.Error)
	assert.Equal(r.t, description, span.Status.Description)
}

func TestOutcomes(t *testing.T) {
	rpc := func(code int) error { return &backend.Error{Code: code, Message: "no"} }
	for name, c := range map[string]struct {
		result                       string
		err                          error
		code, errorType, description string
	}{
		"success":            {result: `{"isError":false}`},
		"nested isError":     {result: `{"structuredContent":{"isError":true}}`},
		"tool error":         {result: "\n{ \"content\": [], \"isError\" : true }", errorType: "tool_error"},
		"parse error":        {err: rpc(-32700), code: "-32700"},
		"invalid request":    {err: rpc(-32600), code: "-32600"},
		"unknown method":     {err: rpc(-32601), code: "-32601"},
		"invalid params":     {err: rpc(-32602), code: "-32602"},
		"unknown resource":   {err: rpc(-32002), code: "-32002"},
		"internal error":     {err: rpc(-32603), code: "-32603", errorType: "-32603", description: "no"},
		"own code, wrapped":  {err: fmt.Errorf("in: %w", rpc(17)), code: "17", errorType: "17", description: "no"},
		"plain error":        {err: errors.New("disk full\nstack"), code: "-32603", errorType: "-32603", description: "disk full"},
		"the tool's context": {err: context.Canceled, code: "-32603", errorType: "-32603", description: "context canceled"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRecorder(t)
			result, err := r.instruments().Wrap(returning(c.result, c.err)).Handle(t.Context(), request("tools/call", "t"))
			assert.Equal(t, c.result, string(result))
			assert.Equal(t, c.err, err)
			r.assertOutcome("tools/call t", serverDuration, c.code, c.errorType, c.description)
		})
	}
}

func TestACancelledCallIsAnErrorAndAnEndedSubscriptionIsNot(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for method, errorType := range map[string]string{"tools/call": "cancelled", "subscriptions/listen": ""} {
		for _, err := range []error{nil, context.Canceled} {
			r := newRecorder(t)
			_, _ = r.instruments().Wrap(returning("{}", err)).Handle(ctx, request(method, ""))
			r.assertOutcome(method, serverDuration, "", errorType, "")
		}
	}
}

func TestAPanicEndsTheSpanAndGoesOn(t *testing.T) {
	r := newRecorder(t)
	handler := r.instruments().Wrap(backend.HandlerFunc(func(context.Context, *backend.Request) (json.RawMessage, error) { panic("boom") }))
	assert.PanicsWithValue(t, "boom", func() { _, _ = handler.Handle(t.Context(), request("ping", "")) })
	r.assertOutcome("ping", serverDuration, "-32603", "-32603", "panic")
}

func TestASessionIDInAnyTextIsHidden(t *testing.T) {
	r := newRecorder(t)
	handler := r.instruments().Wrap(returning("", errors.New("no log for "+sessionID+"_4")))
	for _, req := range []*backend.Request{
		request("resources/read", "file:///"+sessionID),
		request("tools/call", sessionID),
		request("tools/call", strings.Repeat("x", 80)+sessionID), // clipped inside the id
		{Method: sessionID, ID: []byte(`"` + sessionID + `"`), Revision: sessionID},
	} {
		_, _ = handler.Handle(t.Context(), req)
	}
	assert.NotContains(t, r.everything(), secret[:12])
	assert.Equal(t, "no log for "+protocol.Digest(sessionID)+"_4", r.span("resources/read").Status.Description)
}

func TestRevealSessionIDReachesSpansOnly(t *testing.T) {
	r := newRecorder(t)
	r.opts.RevealSessionID = true
	r.handle(t.Context(), request("ping", ""))
	assert.Equal(t, sessionID, flatten(r.span("ping").Attributes)["mcp.session.id"])
	assert.NotContains(t, r.point(serverDuration).labels, "mcp.session.id")
}

func TestLongTextIsClipped(t *testing.T) {
	r := newRecorder(t)
	long := strings.Repeat("x", 10_000)
	handler := r.instruments().Wrap(returning("", errors.New(long)))
	for _, method := range []string{long, "tools/call", "prompts/get", "resources/read"} {
		_, _ = handler.Handle(t.Context(), &backend.Request{Method: method, Name: long, ID: []byte(`"` + long + `"`), Revision: long})
	}
	r.span("tools/call " + long[:128] + "...")
	r.span(long[:128] + "...")
	assert.NotContains(t, r.everything(), long[:1025])
}

func TestNamesThatTheBackendRefusesGetNoLabel(t *testing.T) {
	r := newRecorder(t)
	handler := r.instruments().Wrap(backend.HandlerFunc(func(_ context.Context, req *backend.Request) (json.RawMessage, error) {
		if req.ID == nil || req.Method == "acme/real" || req.Name == "real" && req.Params == nil {
			return nil, nil
		}
		return nil, &backend.Error{Code: backend.CodeInvalidParams}
	}))
	badArguments := request("tools/call", "real")
	badArguments.Params = []byte("{}")
	for _, req := range []*backend.Request{
		request("tools/call", "real"), badArguments, request("tools/call", "fake"), request("prompts/get", "fake"),
		request("acme/real", ""), request("acme/fake", ""), {Method: "notifications/fake", Revision: "1999"},
	} {
		_, _ = handler.Handle(t.Context(), req)
	}
	assert.Equal(t, map[string]int64{"tools/call": 3, "prompts/get": 1, "acme/real": 1, "_OTHER": 2}, r.totals(serverDuration, "mcp.method.name"))
	assert.Equal(t, map[string]int64{"real": 2, "_OTHER": 1, "": 4}, r.totals(serverDuration, "gen_ai.tool.name"))
	assert.Equal(t, map[string]int64{"_OTHER": 1, "": 6}, r.totals(serverDuration, "gen_ai.prompt.name"))
	assert.Equal(t, map[string]int64{"2025-11-25": 6, "_OTHER": 1}, r.totals(serverDuration, "mcp.protocol.version"))
}

func TestLabelsAreBoundedWhenTheBackendTakesAnyName(t *testing.T) {
	r := newRecorder(t)
	handler := r.instruments().Wrap(backend.HandlerFunc(func(_ context.Context, req *backend.Request) (json.RawMessage, error) {
		return req.Params, nil
	}))
	flood := func(prefix, result string, n int) {
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() {
				for i := range n {
					_, _ = handler.Handle(t.Context(), &backend.Request{Method: "tools/call", ID: []byte("1"), Name: fmt.Sprint(prefix, i), Params: []byte(result)})
				}
			})
		}
		wg.Wait()
	}
	flood("failing", `{"isError":true}`, 100)
	assert.Len(t, r.totals(serverDuration, "gen_ai.tool.name"), 64+1)
	flood("working", `{}`, 530)
	totals := r.totals(serverDuration, "gen_ai.tool.name")
	assert.Len(t, totals, 64+512+1)
	assert.EqualValues(t, 2, totals["working0"], "failures must not crowd out the tools that work")
}

func TestErrorCodesAreBounded(t *testing.T) {
	r := newRecorder(t)
	wrap := r.instruments().Wrap
	for code := range 100 {
		_, _ = wrap(returning("", &backend.Error{Code: code})).Handle(t.Context(), request("ping", ""))
	}
	_, _ = wrap(returning("", errRefused)).Handle(t.Context(), request("ping", ""))
	for _, label := range []string{"rpc.status_code", "error.type"} {
		totals := r.totals(serverDuration, label)
		assert.Len(t, totals, 64+2)
		assert.EqualValues(t, 1, totals["-32603"])
	}
}
