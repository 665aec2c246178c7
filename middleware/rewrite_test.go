package middleware_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
)

// reflector is a backend that answers with the request and the session's state as it finds them.
var reflector = backend.HandlerFunc(func(_ context.Context, req *backend.Request) (json.RawMessage, error) {
	switch req.Method {
	case "initialize":
		return fmt.Appendf(nil, `{"protocolVersion":%s}`, membersOf(req.Params)["protocolVersion"]), nil
	case "server/discover":
		return json.RawMessage(`{"supportedVersions":["2026-07-28","2025-11-25","2025-06-18"]}`), nil
	case "state":
		return json.Marshal(req.Session.State())
	}
	return json.Marshal(struct {
		Name                    string
		Params, Arguments, Meta json.RawMessage
	}{req.Name, req.Params, req.Arguments, req.Meta})
})

func membersOf(object []byte) (members map[string]json.RawMessage) {
	_ = json.Unmarshal(object, &members) // a test that sends no object finds no members
	return members
}

func serveReflector(t *testing.T, options middleware.Options, edits ...middleware.Edit) *mcptest.Client {
	t.Helper()
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	stack, err := middleware.New(reflector, options, edits...)
	require.NoError(t, err)
	server := httptest.NewServer(stack)
	t.Cleanup(func() {
		assert.NoError(t, stack.Shutdown(context.Background()))
		server.Close()
	})
	return mcptest.NewClient(t, server.URL)
}

func rewriting(name string, change func(*backend.Request) *backend.Request) middleware.Edit {
	return middleware.Before(middleware.Deletes, middleware.Plugin{Name: name, Wrap: func(next backend.Handler) backend.Handler {
		return backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			return next.Handle(ctx, change(req))
		})
	}})
}

func TestWhatAWrapperAssignsReachesTheNextOneAndTheBackend(t *testing.T) {
	t.Parallel()
	const sent = `{"name":"a","arguments":{"secret":1},"_meta":{"m":1}}`
	for name, tc := range map[string]struct {
		change func(*backend.Request)
		want   string
	}{
		"Name":         {func(r *backend.Request) { r.Name = `b"` }, `{"name":"b\"","arguments":{"secret":1},"_meta":{"m":1}}`},
		"Arguments":    {func(r *backend.Request) { r.Arguments = []byte(`{}`) }, `{"name":"a","arguments":{},"_meta":{"m":1}}`},
		"no Arguments": {func(r *backend.Request) { r.Arguments = nil }, `{"name":"a","_meta":{"m":1}}`},
		"Meta":         {func(r *backend.Request) { r.Meta = []byte(`{"m":2}`) }, `{"name":"a","arguments":{"secret":1},"_meta":{"m":2}}`},
		"Params":       {func(r *backend.Request) { r.Params = []byte(`{"name":"c"}`) }, `{"name":"c"}`},
		"both":         {func(r *backend.Request) { r.Params, r.Name = []byte(`{"name":"c","x":1}`), "d" }, `{"name":"d","x":1}`},
		"built anew with a name": {func(r *backend.Request) {
			*r = backend.Request{Client: r.Client, Method: r.Method, ID: r.ID, Name: "b", Params: []byte(`{"name":"b","arguments":{}}`), Session: r.Session}
		}, `{"name":"b","arguments":{}}`},
		"built anew": {func(r *backend.Request) {
			*r = backend.Request{Client: r.Client, Method: r.Method, ID: r.ID, Params: r.Params, Session: r.Session}
		}, sent},
	} {
		for _, inPlace := range []bool{true, false} {
			var between string
			in := serveReflector(t, middleware.Options{}, rewriting("outer", func(req *backend.Request) *backend.Request {
				if !inPlace {
					req = new(*req)
				}
				if req.Method == "tools/call" {
					tc.change(req)
				}
				return req
			}), rewriting("inner", func(req *backend.Request) *backend.Request {
				between = req.Name
				return req
			})).Session("2025-11-25")
			got, want := membersOf(in.Post(mcptest.Request("1", "tools/call", sent)).Reply().Result), membersOf([]byte(tc.want))
			assert.JSONEq(t, tc.want, string(got["Params"]), name)
			assert.JSONEq(t, string(want["name"]), string(got["Name"]), name)
			assert.JSONEq(t, string(want["name"]), fmt.Sprintf("%q", between), name)
			assert.Equal(t, want["arguments"] == nil, string(got["Arguments"]) == "null", name)
		}
	}
}

func TestARewriteThatIsNoJSONObjectFailsTheCall(t *testing.T) {
	t.Parallel()
	client := serveReflector(t, middleware.Options{}, rewriting("broken", func(req *backend.Request) *backend.Request {
		req.Arguments = []byte(`{},"name":"other"`)
		return req
	}))
	assert.NotNil(t, client.Stateless("1", "tools/call", `{"name":"a"}`).Reply().Error)
}

func TestTheSessionRecordsWhatTheBackendGot(t *testing.T) {
	t.Parallel()
	swallow := middleware.Before(middleware.Deletes, middleware.Plugin{Name: "swallow", Wrap: func(next backend.Handler) backend.Handler {
		return backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			if req.Name == "tenant/hidden" {
				return nil, nil
			}
			return next.Handle(ctx, req)
		})
	}})
	in := serveReflector(t, middleware.Options{}, rewriting("confine", func(req *backend.Request) *backend.Request {
		next := *req
		switch req.Method {
		case "initialize":
			next.Params = []byte(`{"protocolVersion":"2025-11-25"}`)
		case "logging/setLevel":
			next.Params = []byte(`{"level":"error"}`)
		case "resources/subscribe", "resources/unsubscribe":
			next.Name = "tenant/" + req.Name
		}
		return &next
	}), swallow).Session("2025-11-25")
	for _, call := range [][2]string{
		{"logging/setLevel", `{"level":"debug"}`}, {"resources/subscribe", `{"uri":"a"}`}, {"resources/subscribe", `{"uri":"b"}`},
		{"resources/subscribe", `{"uri":"hidden"}`}, {"resources/unsubscribe", `{"uri":"a"}`},
	} {
		require.Nil(t, in.Post(mcptest.Request("1", call[0], call[1])).Reply().Error)
	}
	var state backend.State
	require.NoError(t, json.Unmarshal(in.Post(mcptest.Request("1", "state", "{}")).Reply().Result, &state))
	assert.JSONEq(t, `{"protocolVersion":"2025-11-25"}`, string(state.InitializeParams))
	assert.Equal(t, "error", state.LogLevel)
	assert.Equal(t, []string{"tenant/b"}, state.Subscriptions)
}

func passThrough(next http.Handler) http.Handler { return next }
