package ssehandler_test

// These tests are about the clients, proxies and hosts that differ from the usual ones.

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
)

func TestOnlyAConnectionThatTheServerEndsEarlyHasARetryField(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPriming)
		assert.NotContains(t, in.Post(rpc("count", `{"n":2,"ms":400}`)).Text(), "retry:")
		listening := in.Get()
		assert.NotContains(t, listening.Block().Raw, "retry:")
		require.NoError(t, c.a.Close(t.Context(), in.SessionID()))
		assert.Equal(t, retryBlock, listening.Text())
	})
}

func TestASilentStatelessCallSendsItsHeadersWithinTenSeconds(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		began := time.Now()
		stream := c.a.client.Stateless("1", "sleep", `{"ms":50000}`)
		assert.Less(t, time.Since(began), 10*time.Second)
		stream.Patience = time.Minute
		assert.Equal(t, openBlock, stream.Block().Raw)
		assert.Equal(t, keepAliveBlock, stream.Block().Raw)
		assert.Nil(t, stream.Reply().Error)
	})
}

func TestTheEndpointEventKeepsTheQuery(t *testing.T) {
	for _, tc := range []struct{ option, query, want string }{
		{"", "tenant=blue", "/mcp?tenant=blue&"},
		{"", "b=2&a=x%20y;z&b=1&flag&&sessionId=", "/mcp?b=2&a=x%20y;z&b=1&flag&"},
		{"", `q="<é>"`, "/mcp?q=%22%3C%C3%A9%3E%22&"},
		{"/public", "tenant=blue", "/public?tenant=blue&"},
		{"/public?tenant=red", "tenant=blue&key=k", "/public?tenant=red&key=k&"},
	} {
		t.Run(tc.query, func(t *testing.T) {
			bubble(t, setup{Options: ssehandler.Options{Endpoint: tc.option}}, func(t *testing.T, c *cluster) {
				stream := c.a.client.At(c.a.url + "?" + tc.query).Get()
				assert.Equal(t, tc.want+"sessionId="+stream.Header.Get("Mcp-Session-Id"), stream.Event().Data)
			})
		})
	}
}

func TestAWriterThatCannotFlushGetsUnstreamedAnswers(t *testing.T) {
	buffered := func(next http.Handler) http.Handler { return http.TimeoutHandler(next, time.Hour, "") }
	bubble(t, setup{Front: buffered}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPriming)
		for _, r := range []*mcptest.Response{in.Post(rpc("count", `{"n":2,"ms":400}`)), c.a.client.Stateless("1", "count", `{"n":2,"ms":9000}`)} {
			assert.Equal(t, "application/json", r.Header.Get("Content-Type"))
			assert.Contains(t, string(r.Reply().Result), `"counted":2`)
		}
		assert.Nil(t, in.With("Accept", "text/event-stream").Post(rpc("sleep", `{"ms":400}`)).Reply().Error)
		failedWith(t, in.Post(rpc("ask", "")).Reply(), -32603, "1", "")
		assert.Contains(t, c.logs(), "no request can reach the client")

		refusedWith(t, in.Get(), http.StatusMethodNotAllowed, -32600, "", "cannot flush")
		assert.Contains(t, c.logs(), `level=WARN msg="mcpsse: every GET gets 405`)
	})
}

func TestWithoutHTTPSSEAPlainGETOpensNothing(t *testing.T) {
	bubble(t, setup{Options: ssehandler.Options{DisableHTTPSSE: true}}, func(t *testing.T, c *cluster) {
		for _, accept := range []string{"", "*/*", "text/html", "text/event-stream"} {
			refusedWith(t, c.a.client.With("Accept", accept).Get(), http.StatusMethodNotAllowed, -32600, "", "needs a session")
		}
		assert.Empty(t, sessionsInStore(t, c))
		id := c.a.client.Session(revPriming).Get().Block().ID
		assert.Equal(t, http.StatusOK, c.a.client.Resume(id).StatusCode)
	})
}

func TestADoubledLastEventIDCountsOnce(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		c.a.send(t, in, numbered(1), numbered(2))
		id := in.SessionID() + "_1"
		assert.Equal(t, numbered(2), in.Resume(id+", "+id).Event().Data)
	})
}

func TestAStatelessResultGetsTheMembersThatItsRevisionRequires(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		for _, tc := range []struct{ method, result, want string }{
			{"x", ``, `{"resultType":"complete"}`},
			{"x", `{ }`, `{"resultType":"complete"}`},
			{"x", `{"a":{"b":1,"resultType":"complete"}}`, `{"a":{"b":1,"resultType":"complete"},"resultType":"complete"}`},
			{"x", `{"resultType":null}`, `{"resultType":"complete"}`},
			{"tools/list", `{"resultType":"input_required"}`, `{"resultType":"input_required"}`},
			{"tools/list", `{"tools":[],"ttlMs":5}`, `{"tools":[],"resultType":"complete","ttlMs":5,"cacheScope":"private"}`},
		} {
			c.script.on(tc.method, returning(tc.result, nil))
			assert.JSONEq(t, tc.want, string(c.a.client.Stateless("1", tc.method, "{}").Reply().Result))
		}
	})
}

func TestAReconnectingClientWaitsOutAnOutageOnItsStream(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPriming)
		c.a.send(t, in, numbered(1), numbered(2))
		c.a.store.fail()
		stream := in.Resume(in.SessionID() + "_1")
		assert.Equal(t, openBlock, stream.Block().Raw)
		staysQuiet(t, stream, 30*time.Second)
		c.a.store.restore()
		assert.Equal(t, numbered(2), stream.Event().Data)
	})
}
