package ssehandler_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
)

func TestALargeBodyGets413(t *testing.T) {
	t.Parallel()
	c := start(t, setup{Options: ssehandler.Options{MaxBodyBytes: 512}})
	in, body := c.a.client.Session(revPlain), rpc("ping", "")
	body += strings.Repeat(" ", 512-len(body))
	assert.Nil(t, in.Post(body).Reply().Error)
	refusedWith(t, in.Post(body+" "), 413, -32600, "", "MaxBodyBytes")
	stillServes(t, in)
}

func TestASlowBodyGets408(t *testing.T) {
	s := setup{Server: func(s *http.Server) { s.WriteTimeout = time.Second }}
	bubble(t, s, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		body, sender := io.Pipe()
		defer func() { _ = sender.Close() }()
		req, err := http.NewRequest(http.MethodPost, in.URL, body)
		require.NoError(t, err)
		req.Header = in.Header
		go func() { _, _ = io.WriteString(sender, `{"jsonrpc":`) }()

		began := time.Now()
		resp, err := in.HTTP.Do(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		assert.Equal(t, time.Minute, time.Since(began))
		assert.Equal(t, http.StatusRequestTimeout, resp.StatusCode)
		var refusal mcptest.Message
		require.NoError(t, json.NewDecoder(resp.Body).Decode(&refusal))
		failedWith(t, refusal, -32600, "", "BodyTimeout")
		stillServes(t, in)
	})
}

func TestDeepJSONGets400(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		nested := func(depth int) string {
			return rpc("ping", `{"a":`+strings.Repeat("[", depth-2)+strings.Repeat("]", depth-2)+`}`)
		}
		in := c.a.client.Session(revPlain)
		refusedWith(t, in.Post(nested(1001)), 400, -32600, "1", "MaxDepth")
		assert.Nil(t, in.Post(nested(1000)).Reply().Error)
	})
}

func TestALongBatchGets400(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in, pings := c.a.client.Session(revBatches), slices.Repeat([]string{rpc("ping", "")}, 257)
		refusedWith(t, in.Post(batchOf(pings...)), 400, -32600, "", "MaxBatch")
		assert.Len(t, batchReplies(t, in.Post(batchOf(pings[1:]...))), 256)
	})
}

func TestTooManySessionsGet503OnEveryReplica(t *testing.T) {
	bubble(t, setup{Options: ssehandler.Options{MaxSessions: 2}}, func(t *testing.T, c *cluster) {
		first, second := c.a.client.Session(revPlain), c.a.client.Session(revPlain)
		refusedWith(t, c.b.client.Post(mcptest.Initialize(revPlain)), 503, -32603, "0", "MaxSessions")
		refusedWith(t, c.b.client.Get(), 503, -32603, "", "MaxSessions")
		stillServes(t, first)
		assert.Nil(t, c.b.client.Stateless("1", "ping", "{}").Reply().Error)

		assert.Equal(t, 204, second.Do(http.MethodDelete, "").StatusCode)
		stillServes(t, c.b.client.Session(revPlain))
	})
}

func TestTooManyCallsInASessionGet429(t *testing.T) {
	bubble(t, setup{Options: ssehandler.Options{MaxSessionCalls: 2}}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revBatches)
		first, firstCall := in.Post(rpc("hold", "")), c.script.held(t)
		refusedWith(t, in.Post(batchOf(rpc("ping", ""), rpc("ping", ""))), 429, -32600, "", "MaxSessionCalls")
		in.Post(rpc("hold", ""))
		refusedWith(t, in.Post(mcptest.Request("3", "ping", "{}")), 429, -32600, "3", "MaxSessionCalls")
		assert.Empty(t, c.script.requests("ping"))
		gets202(t, in.Post(cancelOf("9")))
		stillServes(t, c.a.client.Session(revPlain))

		firstCall.release()
		assert.Nil(t, first.Reply().Error)
		stillServes(t, in)
	})
}

func TestTooManyGetFirstCallsGet429(t *testing.T) {
	bubble(t, setup{Options: ssehandler.Options{MaxSessionCalls: 1}}, func(t *testing.T, c *cluster) {
		in, stream := c.a.client.GetFirst()
		gets202(t, in.Post(rpc("hold", "")))
		refusedWith(t, in.Post(rpc("ping", "")), 429, -32600, "1", "MaxSessionCalls")
		c.script.held(t).release()
		assert.Nil(t, stream.Reply().Error)
		gets202(t, in.Post(rpc("ping", "")))
	})
}

func TestTooManyStatelessCallsGet503OnThatReplica(t *testing.T) {
	bubble(t, setup{Options: ssehandler.Options{MaxStatelessCalls: 1}}, func(t *testing.T, c *cluster) {
		first := c.a.client.Stateless("1", "hold", `{"n":1}`)
		refusedWith(t, c.a.client.Stateless("2", "ping", "{}"), 503, -32603, "2", "MaxStatelessCalls")
		assert.Nil(t, c.b.client.Stateless("2", "ping", "{}").Reply().Error)
		stillServes(t, c.a.client.Session(revPlain))

		c.script.held(t).release()
		assert.Nil(t, first.Reply().Error)
		assert.Nil(t, c.a.client.Stateless("2", "ping", "{}").Reply().Error)
	})
}

func aboutURI(method, uri string) string { return rpc(method, fmt.Sprintf(`{"uri":%q}`, uri)) }

func TestARequestThatWouldOverfillTheRecordGets413(t *testing.T) {
	bubble(t, setup{Options: ssehandler.Options{MaxRecordBytes: 1024}}, func(t *testing.T, c *cluster) {
		refusedWith(t, c.a.client.Post(rpc("initialize", `{"pad":"`+strings.Repeat("x", 1024)+`"}`)), 413, -32600, "1", "MaxRecordBytes")
		assert.Empty(t, sessionsInStore(t, c))

		in, first, second := c.a.client.Session(revPlain), strings.Repeat("<", 500), strings.Repeat("b", 500)
		assert.Nil(t, in.Post(aboutURI("resources/subscribe", first)).Reply().Error)
		refusedWith(t, in.Post(aboutURI("resources/subscribe", second)), 413, -32600, "1", "MaxRecordBytes")
		assert.Len(t, c.script.requests("resources/subscribe"), 1, "the backend is spared what is refused")

		assert.Nil(t, in.Post(aboutURI("resources/unsubscribe", first)).Reply().Error)
		assert.Nil(t, in.Post(aboutURI("resources/subscribe", second)).Reply().Error)
	})
}

func TestOverlappingRequestsCannotOverfillTheRecord(t *testing.T) {
	bubble(t, setup{Options: ssehandler.Options{MaxRecordBytes: 1024}}, func(t *testing.T, c *cluster) {
		in := jsonOnly(c.a.client.Session(revPlain))
		proceed := make(chan struct{})
		c.script.on("resources/subscribe", func(_ context.Context, req *backend.Request) (json.RawMessage, error) {
			if req.Name[0] == 'a' {
				<-proceed
			}
			return nil, nil
		})
		slow := inBackground(t, in, aboutURI("resources/subscribe", strings.Repeat("a", 500)))
		synctest.Wait()
		assert.Nil(t, in.At(c.b.url).Post(aboutURI("resources/subscribe", strings.Repeat("b", 500))).Reply().Error)
		close(proceed)
		refusedWith(t, slow(), 413, -32600, "1", "MaxRecordBytes")
		assert.Len(t, sessionOn(t, c, in).State().Subscriptions, 1)
	})
}

func TestAFullRecordTakesWhatDoesNotGrowIt(t *testing.T) {
	bubble(t, setup{Options: ssehandler.Options{MaxRecordBytes: 1024}}, func(t *testing.T, c *cluster) {
		id := c.a.client.Post(mcptest.Initialize(revPlain)).Header.Get("Mcp-Session-Id")
		in := c.a.client.With("Mcp-Session-Id", id)
		stored, err := c.memory.Load(t.Context(), id)
		require.NoError(t, err)
		uri := strings.Repeat("a", 1024-len(stored.Data)-len(`,"subscriptions":[""]`))
		refusedWith(t, in.Post(aboutURI("resources/subscribe", uri+"a")), 413, -32600, "1", "MaxRecordBytes")
		assert.Nil(t, in.Post(aboutURI("resources/subscribe", uri)).Reply().Error)

		gets202(t, in.Post(mcptest.Notification("notifications/initialized", "{}")))
		gets202(t, in.Post(cancelOf("1")))
		assert.Nil(t, in.Post(aboutURI("resources/subscribe", uri)).Reply().Error)
		assert.Nil(t, in.Post(aboutURI("resources/unsubscribe", "other")).Reply().Error)
	})
}
