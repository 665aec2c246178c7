package ssehandler_test

import (
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func TestLastEventIDAloneReplaysWhatWasMissedAndGoesOnLive(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	session, stream := c.a.client.GetFirst()
	id := session.SessionID()
	c.a.send(t, session, "one", "two")
	require.Equal(t, "one", stream.Event().Data)
	stream.Cut()
	c.a.send(t, session, "three")

	resumed := c.b.client.Resume(stream.LastID)
	assert.Equal(t, id, resumed.Header.Get("Mcp-Session-Id"))
	assert.Equal(t, messageBlock(id, 2, "two"), resumed.Block().Raw)
	assert.Equal(t, messageBlock(id, 3, "three"), resumed.Block().Raw)
	c.a.send(t, session, "four")
	assert.Equal(t, messageBlock(id, 4, "four"), resumed.Block().Raw)

	assert.Equal(t, messageBlock(id, 1, "one"), c.a.client.Resume(id+"_0").Block().Raw, "the endpoint's id is a cursor too")
}

func TestAReconnectedGETFirstSessionIsStillInitialized(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	session, stream := c.a.client.GetFirst()
	session.Post(mcptest.Initialize(revPlain))
	require.Nil(t, stream.Reply().Error)
	stream.Cut()

	stream = c.b.client.Resume(stream.LastID)
	assert.Equal(t, revPlain, stream.Header.Get("Mcp-Protocol-Version"))
	session.At(c.b.url).Post(rpc("ping", ""))
	require.Nil(t, stream.Reply().Error)
	assert.Equal(t, revPlain, c.script.requests("ping")[0].Session.State().Revision)
}

func TestPrimingSkipsNoReplayedEvent(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	session := c.a.client.Session(revPriming)
	id, stream := session.SessionID(), listenTo(session)
	stream.Cut()
	c.a.send(t, session, numbered(1), numbered(2))

	resumed := session.Resume(stream.LastID)
	assert.Equal(t, messageBlock(id, 2, numbered(1)), resumed.Block().Raw)
	assert.Equal(t, messageBlock(id, 3, numbered(2)), resumed.Block().Raw)
	assert.Equal(t, primingBlock(id, 4), resumed.Block().Raw)
}

func TestAGETWithoutACursorBeginsAfterWhatWasDelivered(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPlain)
		c.a.send(t, session, numbered(1))
		stream := session.Get()
		assert.Equal(t, numbered(1), stream.Event().Data, "it waited for the first GET")

		c.a.send(t, session, numbered(2))
		synctest.Wait() // read from the store, and stuck in the write
		stream.Cut()
		synctest.Wait()
		c.a.send(t, session, numbered(3))

		stream = session.At(c.b.url).Get()
		assert.Equal(t, numbered(2), stream.Event().Data)
		assert.Equal(t, numbered(3), stream.Event().Data)
		staysQuiet(t, stream, time.Minute)
	})
}

func TestANewerGETReplacesAnOlderOneOnAnyReplica(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		began := time.Now()
		session := c.a.client.Session(revPlain)
		old := listenTo(session)
		for i, r := range []*replica{c.a, c.b, c.b, c.a} {
			newer := listenTo(session.At(r.url))
			c.a.send(t, session, numbered(i))
			assert.Equal(t, retryBlock, old.Text())
			assert.Equal(t, messageBlock(session.SessionID(), i+1, numbered(i)), newer.Block().Raw)
			old = newer
		}
		getFirst, stream := c.a.client.GetFirst()
		listenTo(getFirst.At(c.b.url))
		assert.Equal(t, closeBlock, stream.Text())
		assert.Zero(t, time.Since(began), "nothing waited for a timer")
	})
}

func TestABadCursorIsRefusedAndDisturbsNothing(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	session, stream := c.a.client.GetFirst()
	other, _ := c.a.client.GetFirst()
	id := session.SessionID()
	for cursor, cause := range map[string]string{
		"7":                          "not an event id",
		id:                           "not an event id",
		id + "_-1":                   "not an event id",
		id + "_99999999999999999999": "not an event id",
		id + "_1":                    "ahead",
		id + "_18446744073709551615": "ahead",
		id + "~unknown_1":            "unknown",
		id + "~ask-1_0":              "no stream",
		other.SessionID() + "_0":     "another session",
	} {
		for _, r := range []*replica{c.a, c.b} {
			refused := session.At(r.url).Resume(cursor)
			require.Equal(t, http.StatusBadRequest, refused.StatusCode, cursor)
			assert.Contains(t, refused.Reply().Error.Message, cause, cursor)
		}
	}
	twice := session.With()
	twice.Header["Last-Event-Id"] = []string{id + "_0", id + "_1"}
	assert.Equal(t, http.StatusBadRequest, twice.Get().StatusCode)
	assert.Equal(t, http.StatusNotFound, c.a.client.Resume("session_mcp_1_ab_0").StatusCode)

	c.a.send(t, session, "still here")
	assert.Equal(t, messageBlock(id, 1, "still here"), stream.Block().Raw)
	assert.Len(t, c.fired("SessionOpened"), 2)
}

func TestACutCallStreamResumesAloneAndThenGoesOnLive(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	session := c.a.client.Session(revPlain)
	stream := session.Post(rpc("hold", `{"n":2}`))
	call, id := c.script.held(t), streamOf(t, stream.Event().ID)
	stream.Cut()
	c.a.send(t, session, numbered(1))
	session.Post(rpc("count", `{"n":3}`)).Reply()

	resumed := c.b.client.Resume(stream.LastID)
	assert.Equal(t, messageBlock(id, 2, progressed(2)), resumed.Event().Raw)
	require.NoError(t, call.Notify(call.ctx, "note", []byte(`{"n":2}`)))
	assert.Equal(t, messageBlock(id, 3, numbered(2)), resumed.Block().Raw)
	call.release()
	assert.Equal(t, messageBlock(id, 4, releasedResponse), resumed.Text())
}

func TestResumingACallReplacesItsPOST(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	session := c.a.client.Session(revPlain)
	post := session.Post(rpc("hold", `{"n":1}`))
	resumed := session.At(c.b.url).Resume(post.Event().ID)
	assert.Equal(t, retryBlock, post.Text())
	c.script.held(t).release()
	assert.Equal(t, releasedResponse, resumed.Event().Data)
}

func TestAFinishedCallCanBeResumedForFiveMinutes(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPriming)
		stream := session.Post(rpc("hold", `{"n":1}`))
		id := streamOf(t, stream.Block().ID)
		stream.Cut()
		c.script.held(t).release()
		time.Sleep(5*time.Minute - time.Second)

		session = session.At(c.b.url)
		assert.Equal(t, messageBlock(id, 2, progressed(1))+messageBlock(id, 3, releasedResponse), session.Resume(id+"_1").Text())
		spent := session.Resume(id + "_3")
		assert.Equal(t, http.StatusNoContent, spent.StatusCode)
		assert.Empty(t, spent.Text())

		time.Sleep(time.Second)
		late := session.Resume(id + "_1")
		assert.Equal(t, http.StatusBadRequest, late.StatusCode)
		assert.Contains(t, late.Reply().Error.Message, "lost")
		assert.Contains(t, c.logs(), "no longer stored")
	})
}

func TestDisconnectEndsTheResponseWhileTheCallGoesOn(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPriming)
		calls := make(chan *heldCall, 1)
		go func() {
			call := <-c.script.holds
			call.Disconnect(1200 * time.Millisecond)
			calls <- call
		}()
		began := time.Now()
		stream := session.Post(rpc("hold", ""))
		first := stream.Block()
		id := streamOf(t, first.ID)
		assert.Equal(t, primingBlock(id, 1)+"retry: 1200\n\n", first.Raw+stream.Text(), "the stream opens first")
		assert.Zero(t, time.Since(began))

		call := receive(t, calls)
		stream = session.At(c.b.url).Resume(first.ID)
		assert.Equal(t, primingBlock(id, 2), stream.Block().Raw)
		require.NoError(t, call.Notify(call.ctx, "note", []byte(`{"n":1}`)))
		call.Disconnect(0)
		call.release()
		synctest.Wait() // or the stream may not have finished, and would be primed
		assert.Equal(t, messageBlock(id, 3, numbered(1))+retryBlock, stream.Text())
		assert.Equal(t, messageBlock(id, 4, releasedResponse), session.Resume(id+"_3").Text())
	})
}

func TestDisconnectDoesNothingWhereTheClientCouldNotResume(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		getFirst, stream := c.a.client.GetFirst()
		for name, post := range map[string]func() *mcptest.Response{
			"no priming": func() *mcptest.Response { return c.a.client.Session(revPlain).Post(rpc("hold", "")) },
			"JSON only": func() *mcptest.Response {
				return c.a.client.Session(revPriming).With("Accept", "application/json").Post(rpc("hold", ""))
			},
			"stateless": func() *mcptest.Response { return c.a.client.Stateless("1", "hold", "{}") },
			"GET-first": func() *mcptest.Response { getFirst.Post(rpc("hold", "")); return stream },
		} {
			go func() {
				call := <-c.script.holds
				call.Disconnect(0)
				time.Sleep(time.Second)
				call.release()
			}()
			assert.Contains(t, string(post().Reply().Result), `"released":true`, name)
		}
	})
}

func TestAClientThatKeepsReconnectingGetsEveryEventOnce(t *testing.T) {
	t.Parallel()
	const total = 200
	c := start(t, setup{})
	session := c.a.client.Session(revPriming)
	stream := session.Post(rpc("count", `{"n":`+strconv.Itoa(total)+`}`))
	for n := 1; n <= total; n++ {
		require.Equal(t, n, progressIn(t, stream.Message()))
		if n%10 == 0 {
			stream.Cut()
			stream = session.At([]string{c.a.url, c.b.url}[n/10%2]).Resume(stream.LastID)
		}
	}
	assert.JSONEq(t, `{"counted":200}`, string(stream.Message().Result))
}
