package deletes_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/deletes"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

var teapot = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })

func wrap(t testing.TB, terminate deletes.Terminator, log io.Writer) http.Handler {
	t.Helper()
	logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	middleware, err := deletes.New(terminate, deletes.Options{Logger: logger})
	require.NoError(t, err)
	return middleware(teapot)
}

type reply struct {
	status int
	header http.Header
	body   string
}

// send serves one request on loopback. The server has stopped when it returns, so its log can be read.
func send(t *testing.T, handler http.Handler, method, query string, header http.Header) reply {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	r, err := http.NewRequestWithContext(t.Context(), method, server.URL+query, nil)
	require.NoError(t, err)
	r.Header = header.Clone()
	response, err := server.Client().Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return reply{response.StatusCode, response.Header, string(body)}
}

func session(ids ...string) http.Header { return http.Header{"Mcp-Session-Id": ids} }

func unreachable(t testing.TB) deletes.Terminator {
	return func(*http.Request, string) error {
		t.Error("the terminator was called")
		return nil
	}
}

func TestDeleteEndsTheSessionItNames(t *testing.T) {
	for query, header := range map[string]http.Header{"": session("a/b"), "?sessionId=a%2Fb": {}, "?x=1&sessionId=a/b": session("a/b", "a/b")} {
		var ended []string
		got := send(t, wrap(t, func(_ *http.Request, id string) error {
			ended = append(ended, id)
			return nil
		}, io.Discard), http.MethodDelete, query, header)
		assert.Equal(t, http.StatusNoContent, got.status)
		assert.Empty(t, got.body)
		assert.Equal(t, []string{"a/b"}, ended)
	}
}

func TestForeignEndedAndUnknownSessionsLookAlike(t *testing.T) {
	var owners sync.Map
	owners.Store("secret", "ann")
	var log bytes.Buffer
	handler := wrap(t, func(r *http.Request, id string) error {
		if !owners.CompareAndDelete(id, r.Header.Get("X-User")) {
			return fmt.Errorf("ending %s: %w", id, deletes.ErrNotFound)
		}
		return nil
	}, &log)
	end := func(user, id string) reply {
		return send(t, handler, http.MethodDelete, "", http.Header{"X-User": {user}, "Mcp-Session-Id": {id}})
	}

	foreign := end("bob", "secret")
	assert.Equal(t, http.StatusNoContent, end("ann", "secret").status)
	for _, got := range []reply{foreign, end("ann", "secret"), end("ann", "unknown")} {
		assert.Equal(t, http.StatusNotFound, got.status)
		assert.Equal(t, foreign.body, got.body)
	}
	assert.Contains(t, foreign.body, `{"jsonrpc":"2.0","error":{"code":-32600,"message":"session not found`)
	assert.NotContains(t, log.String(), "secret")
	assert.NotRegexp(t, "level=(INFO|WARN|ERROR)", log.String())
}

func TestDeleteMustNameOneSession(t *testing.T) {
	for _, c := range []struct {
		query  string
		header http.Header
		want   string
	}{
		{"", http.Header{}, "no session id"},
		{"?sessionId=", session(""), "no session id"},
		{"", session("a", "b"), "two sessions"},
		{"?sessionId=b", session("a"), "two sessions"},
	} {
		got := send(t, wrap(t, unreachable(t), io.Discard), http.MethodDelete, c.query, c.header)
		assert.Equal(t, http.StatusBadRequest, got.status)
		assert.Contains(t, got.body, c.want)
	}
}

func TestFailureIs503AndIsLoggedWithoutTheID(t *testing.T) {
	var log bytes.Buffer
	got := send(t, wrap(t, func(_ *http.Request, id string) error {
		return fmt.Errorf("DEL mcp:%s: disk full", id)
	}, &log), http.MethodDelete, "?sessionId=secret", http.Header{})
	assert.Equal(t, http.StatusServiceUnavailable, got.status)
	assert.NotEmpty(t, got.header.Get("Retry-After"))
	assert.Contains(t, got.body, "-32603")
	assert.NotContains(t, got.body, "disk full")
	assert.Regexp(t, "level=ERROR.*session="+protocol.Digest("secret")+".*disk full", log.String())
	assert.NotContains(t, log.String(), "secret")
}

func TestClientThatLeftIsNoErrorInTheLog(t *testing.T) {
	var log bytes.Buffer
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wrap(t, func(r *http.Request, _ string) error { return r.Context().Err() }, &log).
		ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodDelete, "/?sessionId=secret", nil))
	assert.Contains(t, log.String(), "context canceled")
	assert.NotContains(t, log.String(), "level=ERROR")
}

func TestOtherMethodsPassAndUnusedOnesLearnOfDelete(t *testing.T) {
	for method, allow := range map[string]string{
		http.MethodGet: "", http.MethodPost: "", http.MethodPut: "DELETE", http.MethodHead: "DELETE", http.MethodOptions: "DELETE",
	} {
		got := send(t, wrap(t, unreachable(t), io.Discard), method, "", session("a"))
		assert.Equal(t, http.StatusTeapot, got.status, method)
		assert.Equal(t, allow, got.header.Get("Allow"), method)
	}
}

func TestNilTerminatorIsRefused(t *testing.T) {
	_, err := deletes.New(nil, deletes.Options{})
	assert.ErrorContains(t, err, "Terminator")
}

func BenchmarkDeletes(b *testing.B) {
	handler := wrap(b, func(*http.Request, string) error { return nil }, io.Discard)
	for _, method := range []string{http.MethodPost, http.MethodDelete} {
		b.Run(method, func(b *testing.B) {
			w, r := httptest.NewRecorder(), httptest.NewRequest(method, "/mcp", nil)
			r.Header = session("abc")
			b.ReportAllocs()
			for b.Loop() {
				handler.ServeHTTP(w, r)
			}
		})
	}
}

func TestRepeatedSessionIDCountsOnce(t *testing.T) {
	for _, header := range []http.Header{session("a", "a"), session("a, a"), session("a,a")} {
		var ended string
		handler := wrap(t, func(_ *http.Request, id string) error { ended = id; return nil }, io.Discard)
		assert.Equal(t, http.StatusNoContent, send(t, handler, http.MethodDelete, "", header).status)
		assert.Equal(t, "a", ended)
	}
}
