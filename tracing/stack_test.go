package tracing_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/gorilla/mux"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/tracing"
)

func (r *recorder) stack(name string) *middleware.Stack {
	options := middleware.Options{Tracing: r.opts}
	options.Tracing.Name = name
	stack, err := middleware.New(gosdk.New(mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)), options)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, stack.Shutdown(context.Background())) })
	return stack
}

func TestEveryMetricTellsTwoStacksApart(t *testing.T) {
	gorilla := func(a, b http.Handler) http.Handler {
		router := mux.NewRouter()
		router.Handle("/a/{tenant}", a)
		router.Handle("/b/{tenant}", b)
		return router
	}
	standard := func(a, b http.Handler) http.Handler {
		router := http.NewServeMux()
		router.Handle("POST /a/{tenant}", a)
		router.Handle("/a/{tenant}", a)
		router.Handle("/b/{tenant}", b)
		return router
	}
	nested := func(a, b http.Handler) http.Handler {
		router := http.NewServeMux()
		router.Handle("/", gorilla(a, b))
		return router
	}
	routes := [2]string{"/a/{tenant}", "/b/{tenant}"}
	for name, c := range map[string]struct {
		route       func(a, b http.Handler) http.Handler
		names, want [2]string
	}{
		"named":       {gorilla, [2]string{"crm", "wiki"}, [2]string{"crm", "wiki"}},
		"gorilla/mux": {route: gorilla, want: routes},
		"ServeMux":    {route: standard, want: routes},
		"both":        {route: nested, want: routes},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRecorder(t)
			server := httptest.NewServer(c.route(r.stack(c.names[0]), r.stack(c.names[1])))
			for i, path := range []string{"/a/x", "/b/y"} {
				client := mcptest.NewClient(t, server.URL+path)
				for range i + 1 {
					client.Session("2025-11-25")
				}
				_, stream := client.GetFirst()
				stream.Cut()
				ended := client.Session("2025-11-25")
				require.Less(t, ended.Do(http.MethodDelete, "").StatusCode, 300)
				require.Equal(t, 404, ended.Post(mcptest.Request("1", "ping", "{}")).StatusCode)
			}
			server.Close()

			a, b := c.want[0], c.want[1]
			assert.Equal(t, map[string]int64{a: 2, b: 3}, r.totals("mcpsse.sessions.open", "mcpsse.stack"))
			assert.Equal(t, map[string]int64{a: 0, b: 0}, r.totals("mcpsse.streams.open", "mcpsse.stack"))
			assert.Contains(t, r.metrics()["mcpsse.refusals"], point{n: 1, labels: attributes{
				"mcpsse.stack": a, "mcpsse.refusal.layer": "core", "mcpsse.refusal.reason": "session_not_found", "http.response.status_code": "404",
			}})
			require.GreaterOrEqual(t, len(r.metrics()), 6)
			for name := range r.metrics() {
				totals := r.totals(name, "mcpsse.stack")
				assert.Len(t, totals, 2, name)
				assert.Contains(t, totals, a, name)
				assert.Contains(t, totals, b, name)
			}
		})
	}
}

func TestOpenSessionsAddUpOverReplicas(t *testing.T) {
	r := newRecorder(t)
	one, two := r.instruments(), r.instruments()
	visit := func(replica tracing.Instruments) {
		router := mux.NewRouter()
		router.Handle("/mcp", replica.Middleware(http.NotFoundHandler()))
		router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/mcp", nil))
	}
	visit(one)
	for range 3 {
		one.Hooks.SessionOpened(t.Context(), backend.SessionInfo{})
	}
	// The second replica sweeps a session before any request has shown it its route.
	two.Hooks.SessionEnded(t.Context(), backend.SessionInfo{Revision: "2024-11-05"}, backend.EndExpired)
	assert.Equal(t, map[string]int64{"/mcp": 3, "": -1}, r.totals("mcpsse.sessions.open", "mcpsse.stack"))
	visit(two)
	assert.Equal(t, map[string]int64{"/mcp": 2, "": 0}, r.totals("mcpsse.sessions.open", "mcpsse.stack"))
	assert.Equal(t, map[string]int64{"/mcp": 2}, r.totals("http.server.request.duration", "http.route"))
}

// lateProvider discards up-down counts until it is on, as the global provider does until one is installed.
type lateProvider struct {
	metric.MeterProvider
	on *atomic.Bool
}

func (p lateProvider) Meter(name string, options ...metric.MeterOption) metric.Meter {
	return lateMeter{p.MeterProvider.Meter(name, options...), p.on}
}

type lateMeter struct {
	metric.Meter
	on *atomic.Bool
}

func (m lateMeter) Int64UpDownCounter(name string, options ...metric.Int64UpDownCounterOption) (metric.Int64UpDownCounter, error) {
	counter, err := m.Meter.Int64UpDownCounter(name, options...)
	return lateCounter{counter, m.on}, err
}

type lateCounter struct {
	metric.Int64UpDownCounter
	on *atomic.Bool
}

func (c lateCounter) Enabled(context.Context) bool { return c.on.Load() }

func TestAProviderThatComesLateLeavesCountersBalanced(t *testing.T) {
	r, on := newRecorder(t), &atomic.Bool{}
	r.opts.MeterProvider = lateProvider{r.opts.MeterProvider, on}
	hooks, ctx := r.instruments().Hooks, t.Context()
	for range 2 {
		hooks.SessionOpened(ctx, backend.SessionInfo{})
		hooks.StreamOpened(ctx, backend.StreamInfo{})
	}
	on.Store(true)
	hooks.SessionEnded(ctx, backend.SessionInfo{}, backend.EndDeleted)
	hooks.StreamClosed(ctx, backend.StreamInfo{})
	assert.EqualValues(t, 1, r.point("mcpsse.sessions.open").n)
	assert.EqualValues(t, 1, r.point("mcpsse.streams.open").n)
}

func TestTheReasonsOfRefusalsAreBounded(t *testing.T) {
	r := newRecorder(t)
	refused := r.instruments().Hooks.Refused
	for i := range 600 {
		refused(t.Context(), backend.RefusalInfo{Layer: "careless", Status: 403, Reason: fmt.Sprint(i)})
	}
	totals := r.totals("mcpsse.refusals", "mcpsse.refusal.reason")
	assert.Len(t, totals, 513)
	assert.EqualValues(t, 88, totals["_OTHER"])
}

func TestHooksAllocateNothingWithoutAProvider(t *testing.T) {
	instruments, err := tracing.NewInstruments(tracing.Options{Name: "crm"})
	require.NoError(t, err)
	hooks, ctx := instruments.Hooks, t.Context()
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		hooks.SessionOpened(ctx, backend.SessionInfo{})
		hooks.StreamOpened(ctx, backend.StreamInfo{})
		hooks.Refused(ctx, backend.RefusalInfo{})
	}))
}
