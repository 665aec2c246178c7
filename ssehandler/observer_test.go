package ssehandler_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/ssehandler"
)

func TestHooksHearOfEachSessionAndStreamOnce(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPriming)
		id := session.SessionID()
		listening := listenTo(session)
		session.Post(rpc("count", `{"n":1}`)).Text()
		c.a.client.Stateless("1", "count", `{"n":1}`).Text()
		c.a.openSubscription(t, "1", "{}").Cut()
		listening.Cut()
		synctest.Wait()
		c.a.send(t, session, numbered(1), numbered(2))
		resumed := session.At(c.b.url).Resume(listening.LastID)
		c.a.send(t, session, numbered(3))
		for range 3 {
			resumed.Message()
		}
		require.Equal(t, http.StatusNoContent, session.Do(http.MethodDelete, "").StatusCode)
		resumed.Text()
		synctest.Wait() // the client of a parked stream sees its end before the hooks do

		streams := func(hook string) (infos []backend.StreamInfo) {
			for _, call := range c.fired(hook) {
				infos = append(infos, call.stream)
			}
			return infos
		}
		listener := backend.StreamInfo{SessionID: id, Revision: revPriming, Listening: true}
		want := []backend.StreamInfo{
			listener, {SessionID: id, Revision: revPriming}, {Revision: "2026-07-28"}, {Revision: "2026-07-28", Listening: true}, listener,
		}
		assert.Equal(t, want, streams("StreamOpened"))
		assert.ElementsMatch(t, want, streams("StreamClosed"))
		assert.Equal(t, []hookCall{{hook: "EventsReplayed", stream: listener, n: 2}}, c.fired("EventsReplayed"))
		info := backend.SessionInfo{ID: id, Revision: revPriming, Created: time.UnixMilli(time.Now().UnixMilli())}
		assert.Equal(t, []hookCall{{hook: "SessionOpened", session: info}}, c.fired("SessionOpened"))
		assert.Equal(t, []hookCall{{hook: "SessionEnded", session: info, reason: backend.EndDeleted}}, c.fired("SessionEnded"))
	})
}

func TestAHookThatPanicsHarmsNeitherTheStreamNorLaterHooks(t *testing.T) {
	t.Parallel()
	c := start(t, setup{Options: ssehandler.Options{Hooks: []backend.Hooks{{
		SessionOpened: func(context.Context, backend.SessionInfo) { panic("a faulty session hook") },
		StreamOpened:  func(context.Context, backend.StreamInfo) { panic("a faulty stream hook") },
	}}}})
	session, stream := c.a.client.GetFirst()
	c.a.send(t, session, "hello")
	assert.Equal(t, "hello", stream.Event().Data)
	assert.Len(t, c.fired("SessionOpened"), 1)
	assert.Len(t, c.fired("StreamOpened"), 1)
	assert.Contains(t, c.logs(), "a faulty session hook")
	assert.Contains(t, c.logs(), "a faulty stream hook")
}

func TestAStoreErrorPutsNoSessionIDInTheLogUnlessAsked(t *testing.T) {
	t.Parallel()
	for _, reveal := range []bool{false, true} {
		c := start(t, setup{Options: ssehandler.Options{RevealSessionID: reveal}})
		session := c.a.client.Session(revPlain)
		logged := session.SessionID()
		c.a.store.before(func(string) error { return fmt.Errorf("cannot read key {%s}:log", session.SessionID()) })
		require.Equal(t, http.StatusServiceUnavailable, session.Post(rpc("ping", "")).StatusCode)
		if !reveal {
			logged = protocol.Digest(logged)
		}
		assert.Contains(t, c.logs(), "cannot read key {"+logged+"}:log")
	}
}
