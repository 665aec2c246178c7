package ssehandler_test

import (
	"encoding/json"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
)

func TestSendTakesOnlyNotificationsOnceASessionHasNegotiated(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	getFirst, first := c.a.client.GetFirst()
	getFirst.Post(mcptest.Initialize(revGetFirst))
	first.Reply()
	streamable := c.a.client.Session(revPlain)
	for session, stream := range map[*mcptest.Client]*mcptest.Response{getFirst: first, streamable: streamable.Get()} {
		for _, text := range []string{
			"", "hello", "{}", rpc("ping", ""), "[" + numbered(1) + "]", numbered(1) + numbered(2),
			`{"jsonrpc":"2.0","id":1,"result":{}}`, `{"jsonrpc":"2.0","error":{"code":1,"message":"x"}}`,
		} {
			assert.ErrorContains(t, c.b.Send(t.Context(), session.SessionID(), []byte(text)), "only JSON-RPC notifications", text)
		}
		c.b.send(t, session, numbered(1))
		assert.Equal(t, numbered(1), stream.Event().Data)
	}
}

func TestSendLeavesTheCallerItsBuffer(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	session, data := c.a.client.Session(revPlain), []byte(numbered(1))
	require.NoError(t, c.a.Send(t.Context(), session.SessionID(), data))
	clear(data)
	assert.Equal(t, numbered(1), session.Get().Event().Data)
}

func TestTheApplicationIsToldOfAnUnknownSession(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	ended := c.a.client.Session(revPlain).SessionID()
	require.NoError(t, c.a.Terminate(t.Context(), ended))
	for _, id := range []string{"", "nonsense", "session_mcp_1_ab", ended} {
		assert.ErrorIs(t, c.a.Send(t.Context(), id, []byte(numbered(1))), store.ErrNotFound, id)
		assert.ErrorIs(t, c.a.Close(t.Context(), id), store.ErrNotFound, id)
		assert.ErrorIs(t, c.a.Terminate(t.Context(), id), store.ErrNotFound, id)
	}
}

func TestCloseEndsTheConnectionAfterWhatWasSentAndKeepsTheSession(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session, stream := c.a.client.GetFirst()
		id := session.SessionID()
		c.b.send(t, session, "before")
		require.NoError(t, c.b.Close(t.Context(), id))
		c.b.send(t, session, "after")
		assert.Equal(t, messageBlock(id, 1, "before")+closeBlock, stream.Text())

		require.NoError(t, c.b.Close(t.Context(), id), "with no connection there is nothing to end")
		stream = session.Get()
		assert.Equal(t, messageBlock(id, 2, "after"), stream.Block().Raw)
		staysQuiet(t, stream, time.Minute)
	})
}

func TestTerminateEndsStreamsAndCallsOnEveryReplica(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session, began := c.a.client.Session(revPlain), time.Now()
		listening := listenTo(session)
		post := pastFirstMessage(session.Post(rpc("hold", `{"n":1}`)))
		cursor := pastFirstMessage(session.Post(rpc("hold", `{"n":1}`))).LastID
		resumed := session.At(c.b.url).Resume(cursor)
		getFirst, stream := c.a.client.GetFirst()
		synctest.Wait()

		require.NoError(t, c.b.Terminate(t.Context(), session.SessionID()))
		require.NoError(t, c.b.Terminate(t.Context(), getFirst.SessionID()))
		assert.Empty(t, listening.Text(), "a stream that does not go on gets no retry hint")
		assert.Equal(t, closeBlock, stream.Text())
		assert.Contains(t, post.Reply().Error.Message, "session ended")
		assert.Equal(t, openBlock, resumed.Text())
		receive(t, c.script.held(t).ctx.Done())
		receive(t, c.script.held(t).ctx.Done())
		assert.Zero(t, time.Since(began))

		assert.Equal(t, http.StatusNotFound, session.Resume(post.LastID).StatusCode)
		ended := c.fired("SessionEnded")
		require.Len(t, ended, 2)
		assert.Equal(t, backend.EndTerminated, ended[0].reason)
	})
}

func TestABroadcastReachesTheSessionsThatShouldGetIt(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	plain, subscriber, terse := c.a.client.Session(revPlain), c.b.client.Session(revPriming), c.b.client.Session(revPlain)
	subscriber.Post(rpc("resources/subscribe", `{"uri":"file:///a"}`)).Reply()
	terse.Post(rpc("logging/setLevel", `{"level":"warning"}`)).Reply()
	_, eventSource := c.b.client.GetFirst()
	connected := subscriber.Get()

	for _, n := range [][2]string{
		{"notifications/tools/list_changed", `{"tag":"tools"}`},
		{"notifications/resources/updated", `{"tag":"a","uri":"file:///a"}`},
		{"notifications/resources/updated", `{"tag":"b","uri":"file:///b"}`},
		{"notifications/message", `{"tag":"notice","level":"notice"}`},
		{"notifications/message", `{"tag":"warning","level":"warning"}`},
		{"end", ""},
	} {
		require.NoError(t, c.a.Broadcast(t.Context(), n[0], json.RawMessage(n[1])))
	}
	assert.Equal(t, []string{"tools", "a", "notice", "warning"}, tagsUntil(t, connected, "end"))
	assert.Equal(t, []string{"tools", "notice", "warning"}, tagsUntil(t, eventSource, "end"))
	assert.Equal(t, []string{"tools", "notice", "warning"}, tagsUntil(t, plain.Get(), "end"))
	assert.Equal(t, []string{"tools", "warning"}, tagsUntil(t, terse.Get(), "end"))
}

// tagsUntil reads up to a message of the given method, and returns the tags in the params of those before it.
func tagsUntil(t *testing.T, stream *mcptest.Response, method string) (tags []string) {
	t.Helper()
	for message := stream.Message(); message.Method != method; message = stream.Message() {
		var params struct{ Tag string }
		require.NoError(t, json.Unmarshal(message.Params, &params))
		tags = append(tags, params.Tag)
	}
	return tags
}

func TestBroadcastRefusesWhatIsNoNotification(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	assert.ErrorContains(t, c.a.Broadcast(t.Context(), "", nil), "method")
	assert.ErrorContains(t, c.a.Broadcast(t.Context(), "note", json.RawMessage(`[1]`)), "object")
	assert.ErrorContains(t, c.a.Broadcast(t.Context(), "note", json.RawMessage(`{`)), "JSON")
}
