package middleware_test

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/tracing"
)

const (
	tracedGetFirst   = "2024-11-05"
	tracedStreamable = "2025-11-25"
	tracedStateless  = "2026-07-28"
)

// tracedStack is a go-sdk server behind the whole stack, with all telemetry kept in memory.
type tracedStack struct {
	t        *testing.T
	stack    *middleware.Stack
	server   *httptest.Server
	exporter *tracetest.InMemoryExporter
	reader   *sdkmetric.ManualReader
	opened   chan string   // session ids
	closed   chan struct{} // one for each stream, once tracing has counted it

	// stop returns once every span has ended.
	stop func()
}

func tracedServe(t *testing.T, core ssehandler.Options) *tracedStack {
	s := &tracedStack{
		t: t, exporter: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader(),
		opened: make(chan string, 16), closed: make(chan struct{}, 16),
	}
	var err error
	s.stack, err = middleware.New(gosdk.New(tracedTools()), middleware.Options{
		Core:   core,
		Logger: slog.New(slog.DiscardHandler),
		Tracing: tracing.Options{
			TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(s.exporter)),
			MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.reader)),
		},
	}, middleware.After(middleware.Tracing, middleware.Plugin{Name: "watch", Hooks: backend.Hooks{
		SessionOpened: func(_ context.Context, session backend.SessionInfo) { s.opened <- session.ID },
		StreamClosed:  func(context.Context, backend.StreamInfo) { s.closed <- struct{}{} },
	}}))
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/mcp", s.stack)
	s.server = httptest.NewServer(mux)
	s.stop = sync.OnceFunc(func() {
		assert.NoError(t, s.stack.Shutdown(context.Background()))
		s.server.Close()
	})
	t.Cleanup(s.stop)
	return s
}

func tracedTools() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "traced"}, nil)
	add := func(name string, tool mcp.ToolHandler) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]string{"type": "object"}}, tool)
	}
	add("span", func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: trace.SpanContextFromContext(ctx).SpanID().String()}}}, nil
	})
	add("fail", func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{IsError: true}, nil
	})
	add("panic", func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		panic("in " + req.Session.ID())
	})
	add("ask", func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{}, req.Session.Ping(ctx, nil)
	})
	return server
}

// tracedTransport sends every HTTP request, initialize included, under one trace.
type tracedTransport struct{ next http.RoundTripper }

func (t tracedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("traceparent", tracedParent("a"))
	return t.next.RoundTrip(r)
}

// tracedParent returns a traceparent whose ids repeat one digit.
func tracedParent(digit string) string {
	return "00-" + strings.Repeat(digit, 32) + "-" + strings.Repeat(digit, 16) + "-01"
}

func (s *tracedStack) connect(revision string) *mcp.ClientSession {
	client := &http.Client{Transport: tracedTransport{s.server.Client().Transport}}
	var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: s.server.URL + "/mcp", HTTPClient: client}
	if revision == tracedGetFirst {
		transport = &mcp.SSEClientTransport{Endpoint: s.server.URL + "/mcp", HTTPClient: client}
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "traced"}, nil).
		Connect(s.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = session.Close() })
	return session
}

func (s *tracedStack) span(match func(tracetest.SpanStub) bool) tracetest.SpanStub {
	s.t.Helper()
	spans := s.exporter.GetSpans()
	at := slices.IndexFunc(spans, match)
	require.GreaterOrEqual(s.t, at, 0, "no such span")
	return spans[at]
}

func (s *tracedStack) spanNamed(name string) tracetest.SpanStub {
	s.t.Helper()
	return s.span(func(span tracetest.SpanStub) bool { return span.Name == name })
}

func (s *tracedStack) spanWithID(id string) tracetest.SpanStub {
	s.t.Helper()
	return s.span(func(span tracetest.SpanStub) bool { return span.SpanContext.SpanID().String() == id })
}

func tracedAttributes(kvs []attribute.KeyValue) map[string]string {
	flat := map[string]string{}
	for _, kv := range kvs {
		flat[string(kv.Key)] = kv.Value.String()
	}
	return flat
}

// tracedSeries is a counter's value or a histogram's count.
type tracedSeries struct {
	labels map[string]string
	n      int64
}

func (s *tracedStack) metrics() map[string][]tracedSeries {
	var collected metricdata.ResourceMetrics
	require.NoError(s.t, s.reader.Collect(context.Background(), &collected))
	all := map[string][]tracedSeries{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					all[m.Name] = append(all[m.Name], tracedSeries{tracedAttributes(p.Attributes.ToSlice()), int64(p.Count)})
				}
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					all[m.Name] = append(all[m.Name], tracedSeries{tracedAttributes(p.Attributes.ToSlice()), p.Value})
				}
			}
		}
	}
	return all
}

// total sums the series of a metric in which a label has a value.
func (s *tracedStack) total(name, label, value string) (total int) {
	for _, series := range s.metrics()[name] {
		if series.labels[label] == value {
			total += int(series.n)
		}
	}
	return total
}

func (s *tracedStack) assertHidden(sessionID string) {
	s.t.Helper()
	all := fmt.Sprint(s.metrics())
	for _, span := range s.exporter.GetSpans() {
		all += fmt.Sprintln(span.Name, span.Status, tracedAttributes(span.Attributes))
		for _, event := range span.Events {
			all += fmt.Sprintln(event.Name, tracedAttributes(event.Attributes))
		}
	}
	assert.NotContains(s.t, all, sessionID[strings.LastIndex(sessionID, "_")+1:])
}

func tracedGenerations(t *testing.T, test func(t *testing.T, s *tracedStack, revision string)) {
	for _, revision := range []string{tracedGetFirst, tracedStreamable, tracedStateless} {
		t.Run(revision, func(t *testing.T) { test(t, tracedServe(t, ssehandler.Options{}), revision) })
	}
}

func TestTracingRunsEachToolUnderItsOwnTraceparent(t *testing.T) {
	tracedGenerations(t, func(t *testing.T, s *tracedStack, revision string) {
		session := s.connect(revision)
		seenByTool := func(meta mcp.Meta) string {
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "span", Meta: meta})
			require.NoError(t, err)
			return result.Content[0].(*mcp.TextContent).Text
		}
		own := map[string]string{
			"1": seenByTool(mcp.Meta{"traceparent": tracedParent("1")}),
			"2": seenByTool(mcp.Meta{"traceparent": tracedParent("2")}),
		}
		plain := seenByTool(nil)
		require.NoError(t, session.Close())
		s.stop()

		for digit, id := range own {
			span := s.spanWithID(id)
			assert.Equal(t, "tools/call span", span.Name)
			assert.Equal(t, strings.Repeat(digit, 32), span.SpanContext.TraceID().String())
			assert.Equal(t, strings.Repeat(digit, 16), span.Parent.SpanID().String())
			require.Len(t, span.Links, 1)
			assert.Equal(t, "POST /mcp", s.spanWithID(span.Links[0].SpanContext.SpanID().String()).Name)
		}

		span := s.spanWithID(plain)
		post := s.spanWithID(span.Parent.SpanID().String())
		assert.Equal(t, "POST /mcp", post.Name)
		assert.Equal(t, strings.Repeat("a", 16), post.Parent.SpanID().String())
		for _, other := range s.exporter.GetSpans() {
			assert.Equal(t, other.SpanContext.Equal(span.SpanContext), other.Parent.Equal(post.SpanContext), "the POST carried this call alone")
		}
		assert.Empty(t, span.Links)
		assert.Equal(t, trace.SpanKindServer, span.SpanKind)
		attrs := tracedAttributes(span.Attributes)
		assert.Subset(t, attrs, map[string]string{
			"mcp.method.name": "tools/call", "gen_ai.tool.name": "span", "gen_ai.operation.name": "execute_tool",
			"mcp.protocol.version": revision, "network.transport": "tcp", "client.address": "127.0.0.1",
		})
		assert.NotEmpty(t, attrs["jsonrpc.request.id"])
		assert.Equal(t, 3, s.total("mcp.server.operation.duration", "gen_ai.tool.name", "span"))
		assert.GreaterOrEqual(t, s.total("http.server.request.duration", "http.route", "/mcp"), 4)
	})
}

func TestTracingReportsFailuresAndNoSessionID(t *testing.T) {
	tracedGenerations(t, func(t *testing.T, s *tracedStack, revision string) {
		session := s.connect(revision)
		for _, tool := range []string{"fail", "panic", "unknown"} {
			_, _ = session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool})
		}
		require.NoError(t, session.Close())
		s.stop()

		for tool, errorType := range map[string]string{"fail": "tool_error", "panic": "-32603", "unknown": ""} {
			span := s.spanNamed("tools/call " + tool)
			assert.Equal(t, errorType, tracedAttributes(span.Attributes)["error.type"])
			assert.Equal(t, errorType != "", span.Status.Code == codes.Error)
		}
		assert.Equal(t, 1, s.total("mcp.server.operation.duration", "rpc.status_code", "-32602"))
		assert.Equal(t, 1, s.total("mcp.server.operation.duration", "gen_ai.tool.name", "_OTHER"))

		if revision == tracedStateless {
			assert.Empty(t, s.opened)
			for _, span := range s.exporter.GetSpans() {
				assert.NotContains(t, tracedAttributes(span.Attributes), "mcp.session.id")
			}
			return
		}
		id := <-s.opened
		s.assertHidden(id)
		for _, name := range []string{"initialize", "notifications/initialized", "tools/call fail", "POST /mcp", "GET /mcp"} {
			assert.Equal(t, protocol.Digest(id), tracedAttributes(s.spanNamed(name).Attributes)["mcp.session.id"], name)
		}
	})
}

func TestTracingFollowsARequestToTheClientAndTheSessionsEnd(t *testing.T) {
	s := tracedServe(t, ssehandler.Options{})
	session := s.connect(tracedStreamable)
	_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "ask"})
	require.NoError(t, err)
	require.NoError(t, session.Close())
	s.stop()

	ping := s.spanNamed("ping")
	assert.Equal(t, trace.SpanKindClient, ping.SpanKind)
	assert.Equal(t, s.spanNamed("tools/call ask").SpanContext, ping.Parent)
	assert.Equal(t, 1, s.total("mcp.client.operation.duration", "mcp.method.name", "ping"))
	assert.Equal(t, 1, s.total("mcp.server.session.duration", "mcpsse.session.end_reason", "deleted"))
	for _, series := range s.metrics()["mcpsse.streams.open"] {
		assert.Zero(t, series.n, series.labels)
	}
}

// listen opens a listening stream and reads it up to a line with that prefix.
// It returns the number of messages on the way, and a func that hangs up.
func (s *tracedStack) listen(lastEventID, until string) (messages int, hangUp func()) {
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.server.URL+"/mcp", nil)
	require.NoError(s.t, err)
	if lastEventID != "" {
		req.Header.Set("Last-Event-ID", lastEventID)
	}
	resp, err := s.server.Client().Do(req)
	require.NoError(s.t, err)
	lines := bufio.NewReader(resp.Body)
	for line := ""; !strings.HasPrefix(line, until); {
		line, err = lines.ReadString('\n')
		require.NoError(s.t, err)
		if line == "event: message\n" {
			messages++
		}
	}
	return messages, func() {
		_ = resp.Body.Close()
		<-s.closed
	}
}

func TestTracingCountsOpenStreamsAndReplayedAndLostEvents(t *testing.T) {
	memory, err := store.NewMemory(store.MemoryOptions{MaxStreamBytes: 4 << 10})
	require.NoError(t, err)
	s := tracedServe(t, ssehandler.Options{Store: memory})
	listening := func(name string) int { return s.total(name, "mcpsse.stream.kind", "listening") }

	_, hangUp := s.listen("", "data: /mcp")
	id := <-s.opened
	assert.Equal(t, 1, listening("mcpsse.streams.open"))
	hangUp()
	assert.Equal(t, 0, listening("mcpsse.streams.open"))

	const sent = 10
	for i := 1; i <= sent; i++ {
		require.NoError(t, s.stack.Send(t.Context(), id, fmt.Appendf(nil, "%d:%s", i, strings.Repeat("x", 1000))))
	}
	replayed, hangUp := s.listen(id+"_0", fmt.Sprintf("data: %d:", sent))
	hangUp()
	s.stop()

	assert.Less(t, replayed, sent)
	assert.Equal(t, replayed, listening("mcpsse.events.replayed"))
	assert.Equal(t, sent-replayed, listening("mcpsse.events.lost"))
	s.assertHidden(id)
}
