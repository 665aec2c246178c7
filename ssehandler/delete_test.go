package ssehandler_test

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func TestDeleteCancelsCallsClosesStreamsAndFreesTheStore(t *testing.T) {
	for _, through := range []string{"the same replica", "the other replica"} {
		t.Run(through, func(t *testing.T) {
			bubble(t, setup{}, func(t *testing.T, c *cluster) {
				in, bystander := c.a.client.Session(revPlain), c.a.client.Session(revPlain)
				listening, streamed := in.Get(), in.Post(rpc("hold", `{"n":1}`))
				streamed.Message()
				plain := inBackground(t, jsonOnly(in), rpc("hold", ""))
				note := inBackground(t, in, mcptest.Notification("hold", "{}"))
				calls := []*heldCall{c.script.held(t), c.script.held(t), c.script.held(t)}

				deleter := in
				if through == "the other replica" {
					deleter = in.At(c.b.url)
				}
				assert.Equal(t, 204, deleter.Do(http.MethodDelete, "").StatusCode)
				synctest.Wait()
				for _, held := range calls {
					assert.ErrorIs(t, held.ctx.Err(), context.Canceled)
				}
				failedWith(t, streamed.Reply(), -32603, "1", "session ended")
				assert.Empty(t, streamed.Text())
				failedWith(t, plain().Reply(), -32603, "1", "session ended")
				gets202(t, note())
				assert.NotContains(t, listening.Text(), "data:")

				assert.Equal(t, []string{bystander.SessionID()}, sessionsInStore(t, c))
				refusedAsUnknown(t, in.Post(rpc("ping", "")))
				refusedAsUnknown(t, in.Resume(streamed.LastID))
				stillServes(t, bystander)
				assert.NotContains(t, c.logs(), "ERROR")
			})
		})
	}
}

func TestDeleteAnswersACallThatHasNoStreamYet(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		for _, accept := range []string{"*/*", "text/event-stream"} {
			in := c.a.client.Session(revPriming)
			await := inBackground(t, in.With("Accept", accept), rpc("hold", ""))
			c.script.held(t)
			assert.Equal(t, 204, in.Do(http.MethodDelete, "").StatusCode)
			failedWith(t, await().Reply(), -32603, "1", "session ended")
		}
	})
}

func TestTheEndHookFiresOnceForDeletesThatRace(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		statuses := make([]int, 6)
		var deleting sync.WaitGroup
		for i := range statuses {
			deleting.Go(func() {
				if r, err := in.At([]string{c.a.url, c.b.url}[i%2]).Try(http.MethodDelete, ""); assert.NoError(t, err) {
					statuses[i] = r.StatusCode
				}
			})
		}
		deleting.Wait()
		assert.ElementsMatch(t, []int{204, 404, 404, 404, 404, 404}, statuses)

		time.Sleep(time.Minute)
		ended := c.fired("SessionEnded")
		require.Len(t, ended, 1)
		assert.Equal(t, backend.EndDeleted, ended[0].reason)
		assert.Equal(t, c.fired("SessionOpened")[0].session, ended[0].session)
	})
}

func TestASessionThatTheBackendTerminatesIsClosed(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		ctx, in := t.Context(), c.a.client.Session(revPlain)
		session := sessionOn(t, c, in)
		asking := askInBackground(ctx, session.Call)
		synctest.Wait()
		require.NoError(t, sessionOn(t, c, in.At(c.b.url)).Terminate(ctx))

		assert.ErrorIs(t, receive(t, asking).err, backend.ErrClosed)
		assert.ErrorIs(t, receive(t, askInBackground(ctx, session.Call)).err, backend.ErrClosed)
		assert.ErrorIs(t, session.Notify(ctx, "note", nil), backend.ErrClosed)
		assert.ErrorIs(t, session.NotifyOnce(ctx, "note", nil), backend.ErrClosed)
		assert.ErrorIs(t, session.Terminate(ctx), backend.ErrClosed)
		assert.Equal(t, backend.EndTerminated, c.fired("SessionEnded")[0].reason)
		refusedAsUnknown(t, in.Post(rpc("ping", "")))
	})
}

func TestAChangeAcceptedAfterDeleteDoesNotBringTheSessionBack(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		synctest.Wait()
		c.a.store.deaf.Store(true)
		c.script.on("resources/subscribe", func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			return nil, c.b.Terminate(ctx, req.Session.ID())
		})
		refusedAsUnknown(t, in.Post(aboutURI("resources/subscribe", "a")))
		assert.Empty(t, sessionsInStore(t, c))
	})
}
