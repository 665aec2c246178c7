package ssehandler_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/store"
)

func TestALossIsReportedOnTheStreamInTheLogAndToAHook(t *testing.T) {
	t.Parallel()
	simulate(t, smallLog, func(t *testing.T, c *cluster) {
		session, stream := c.a.client.GetFirst()
		id, text := session.SessionID(), strings.Repeat("x", 30<<10)
		stream.Cut()
		synctest.Wait()
		c.a.send(t, session, text, text, text, text, text)

		stream = c.b.client.Resume(stream.LastID)
		assert.Equal(t, ": lost 3 events: they were evicted from the store\n\n", stream.Block().Raw)
		assert.Equal(t, "event: lost\ndata: {\"count\":3}\n\n", stream.Block().Raw, "a page cannot see the comment")
		assert.Equal(t, id+"_4", stream.Block().ID)
		assert.Equal(t, id+"_5", stream.Block().ID)
		info := backend.StreamInfo{SessionID: id, Listening: true}
		assert.Equal(t, []hookCall{{hook: "EventsLost", stream: info, n: 3}}, c.fired("EventsLost"))
		assert.Equal(t, []hookCall{{hook: "EventsReplayed", stream: info, n: 2}}, c.fired("EventsReplayed"))
		assert.Contains(t, c.logs(), `msg="mcpsse: events lost" session=`+protocol.Digest(id)+" count=3")
		assert.NotContains(t, c.logs(), id)
	})
}

func TestAResponseOutlastsTheMessagesBeforeItEvenIfOversized(t *testing.T) {
	t.Parallel()
	simulate(t, smallLog, func(t *testing.T, c *cluster) {
		session, stream := c.a.client.GetFirst()
		stream.Cut()
		synctest.Wait()
		session.Post(rpc("echo", string(bulky(100<<10))))
		synctest.Wait()
		text := strings.Repeat("x", 40<<10)
		c.a.send(t, session, text, text, text)

		stream = session.Resume(stream.LastID)
		assert.Contains(t, stream.Block().Comment, "lost 2 events")
		assert.Equal(t, "lost", stream.Block().Type)
		assert.Len(t, stream.Message().Result, len(bulky(100<<10)))
		assert.Equal(t, session.SessionID()+"_4", stream.Block().ID)
	})
}

func TestAClientMovesPastALossThatNoEventFollows(t *testing.T) {
	t.Parallel()
	for _, revision := range []string{revPriming, revPlain} {
		simulate(t, setup{Memory: store.MemoryOptions{MaxBytes: 64 << 10}}, func(t *testing.T, c *cluster) {
			session := c.a.client.Session(revision)
			stream := pastFirstMessage(session.Post(rpc("hold", `{"n":1}`)))
			stream.Cut()
			synctest.Wait()
			c.script.held(t).release()
			synctest.Wait()
			// Another session's unread response takes all the room that the store has.
			other, unread := c.a.client.GetFirst()
			unread.Cut()
			synctest.Wait()
			other.Post(rpc("echo", string(bulky(100<<10))))
			synctest.Wait()

			stream = session.Resume(stream.LastID)
			require.Contains(t, stream.Block().Comment, "lost 1 ")
			assert.Equal(t, revision == revPriming, stream.Event().Data == "")
			streamEnds(t, stream)
			assert.Equal(t, http.StatusNoContent, session.Resume(stream.LastID).StatusCode, "or it would reconnect in a loop")
		})
	}
}
