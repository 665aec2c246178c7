package ssehandler_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
)

const sentAway = ": unavailable: reconnect later\n\n"

func TestAnOutageIsA503AndNeverA404(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPlain)
		subscription := c.a.openSubscription(t, "1", wantsTools)
		c.a.store.fail()
		for name, refused := range map[string]*mcptest.Response{
			"call":         session.Post(rpc("ping", "")),
			"notification": session.Post(numbered(1)),
			"DELETE":       session.Do(http.MethodDelete, ""),
			"initialize":   c.a.client.Post(mcptest.Initialize(revPlain)),
			"first GET":    c.a.client.Get(),
		} {
			assert.Equal(t, http.StatusServiceUnavailable, refused.StatusCode, name)
			assert.NotEmpty(t, refused.Header.Get("Retry-After"), name)
			assert.Contains(t, refused.Reply().Error.Message, "store", name)
		}
		assert.ErrorIs(t, c.a.Send(t.Context(), session.SessionID(), []byte(numbered(1))), errOutage)
		assert.ErrorIs(t, c.a.Broadcast(t.Context(), toolsChanged, nil), errOutage)
		assert.Equal(t, 1, strings.Count(c.logs(), "the store failed"), "one line stands for the whole burst")

		assert.Equal(t, toolsChanged, subscription.Message().Method, "what is stateless needs no store")
		assert.Nil(t, c.a.client.Stateless("1", "count", `{"n":1}`).Reply().Error)
		c.a.store.restore()
		assert.Nil(t, session.Post(rpc("ping", "")).Reply().Error)
	})
}

func TestAGETFirstRequestThatTheStoreFailsLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	simulate(t, setup{Options: ssehandler.Options{MaxSessions: 1, MaxSessionCalls: 1}}, func(t *testing.T, c *cluster) {
		c.a.store.fail("Claim")
		assert.Equal(t, http.StatusServiceUnavailable, c.a.client.Get().StatusCode)
		assert.Empty(t, c.fired("SessionOpened"))
		c.a.store.fail("Open")
		session, stream := c.a.client.GetFirst()
		assert.Equal(t, http.StatusServiceUnavailable, session.Post(rpc("ping", "")).StatusCode)
		assert.Empty(t, c.script.requests("ping"))
		c.a.store.restore()
		assert.Equal(t, http.StatusAccepted, session.Post(rpc("ping", "")).StatusCode)
		assert.Nil(t, stream.Reply().Error)
	})
}

// afterTheWait returns what follows the keep-alives of a stream that has waited for the store in vain.
func afterTheWait(t *testing.T, stream *mcptest.Response) string {
	t.Helper()
	require.Equal(t, openBlock, stream.Block().Raw)
	first, waited := pastKeepAlives(t, stream)
	assert.GreaterOrEqual(t, waited, time.Minute)
	return first.Raw + stream.Text()
}

func TestAReconnectingGETIsToldToComeBackInAnOutage(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		primed, plain := c.a.client.Session(revPriming), c.a.client.Session(revPlain)
		cursor := listenTo(primed).LastID
		getFirst, stream := c.a.client.GetFirst()
		getFirst.Post(mcptest.Initialize(revPriming))
		stream.Reply()
		for _, failing := range []string{"Touch", "Claim", "Update"} {
			c.b.store.fail(failing)
			away := plain.At(c.b.url).Get()
			assert.Equal(t, http.StatusOK, away.StatusCode)
			assert.Equal(t, sentAway+retryBlock, afterTheWait(t, away), failing)
			assert.Equal(t, sentAway+primingBlock(primed.SessionID(), 1)+retryBlock, afterTheWait(t, primed.At(c.b.url).Resume(cursor)), failing)
			assert.Equal(t, sentAway+retryBlock, afterTheWait(t, c.b.client.With("Mcp-Protocol-Version", revPriming).Resume(stream.LastID)),
				"an HTTP+SSE client of any revision takes empty data for a message")
		}
	})
}

func TestAGETThatIsSentAwayHoldsUpNoCall(t *testing.T) {
	t.Parallel()
	simulate(t, smallLog, func(t *testing.T, c *cluster) {
		session, _ := c.a.client.GetFirst()
		c.b.store.fail("Update")
		require.Equal(t, sentAway+retryBlock, afterTheWait(t, session.At(c.b.url).Get()))
		session.Post(rpc("hold", `{"n":120,"pad":8192}`))
		synctest.Wait()
		assert.Len(t, c.script.holds, 1)
	})
}

func TestOpenStreamsAndRunningCallsSitOutAnOutage(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session, stream := c.b.client.GetFirst()
		session.At(c.a.url).Post(rpc("hold", ""))
		call := c.script.held(t)
		synctest.Wait()
		c.a.store.fail()
		c.b.store.fail()
		require.NoError(t, call.Notify(call.ctx, "note", []byte(`{"n":1}`)))
		staysQuiet(t, stream, 2*time.Minute)

		// The lease has long lapsed, and the reader is the first to be back.
		c.b.store.restore()
		time.Sleep(2 * time.Second)
		c.a.store.restore()
		assert.Equal(t, messageBlock(session.SessionID(), 1, numbered(1)), stream.Block().Raw)
		staysQuiet(t, stream, time.Minute)

		c.a.store.fail()
		call.release()
		time.Sleep(3 * time.Second)
		c.a.store.restore()
		assert.Equal(t, messageBlock(session.SessionID(), 2, releasedResponse), stream.Block().Raw)
	})
}

func TestACallThatCannotGetAStoredStreamIsStreamedWithoutIDs(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPriming)
		for _, failing := range []string{"Open", "Claim"} {
			c.a.store.fail(failing)
			stream := session.Post(rpc("count", `{"n":1}`))
			assert.Equal(t, "event: message\ndata: "+progressed(1)+"\n\n", stream.Block().Raw, failing)
			assert.Nil(t, stream.Reply().Error, failing)
		}
	})
}

func TestAStreamMakesUpForLostSignalsWithinFiveSeconds(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		c.a.store.deaf.Store(true)
		for name, test := range map[string]struct {
			act  func(session *mcptest.Client)
			want string
		}{
			"an event":    {func(s *mcptest.Client) { c.b.send(t, s, "hello") }, "data: hello"},
			"a newer GET": {func(s *mcptest.Client) { s.At(c.b.url).Get() }, closeBlock},
			"its end":     {func(s *mcptest.Client) { s.At(c.b.url).Do(http.MethodDelete, "") }, closeBlock},
		} {
			session, stream := c.a.client.GetFirst()
			synctest.Wait()
			test.act(session)
			block, after := pastKeepAlives(t, stream)
			assert.Contains(t, block.Raw, test.want, name)
			assert.Equal(t, 5*time.Second, after, name)
		}

		session, stream := c.a.client.GetFirst()
		c.b.send(t, session, "hello")
		c.a.store.signal(store.Signal{Kind: store.Missed})
		_, after := pastKeepAlives(t, stream)
		assert.Zero(t, after, "a store that knows of the loss wakes everyone")
	})
}

func TestTheCallOfADeadReplicaFailsWithinFifteenSeconds(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(*cluster) *mcptest.Response{
		"GET-first": func(c *cluster) *mcptest.Response {
			session, stream := c.b.client.GetFirst()
			session.At(c.a.url).Post(mcptest.Request(`"x"`, "hold", "{}"))
			return stream
		},
		"resumed": func(c *cluster) *mcptest.Response {
			session := c.a.client.Session(revPlain)
			post := pastFirstMessage(session.Post(mcptest.Request(`"x"`, "hold", `{"n":1}`)))
			return session.At(c.b.url).Resume(post.LastID)
		},
	} {
		t.Run(name, func(t *testing.T) {
			// Renewals and looks line up anew every ten seconds.
			for age := time.Millisecond; age < 11*time.Second; age += time.Second {
				simulate(t, setup{}, func(t *testing.T, c *cluster) {
					stream := begin(c)
					time.Sleep(age)
					c.a.store.fail()
					died, reply := time.Now(), stream.Reply()
					assert.Less(t, time.Since(died), 15*time.Second)
					assert.Equal(t, `"x"`, string(reply.ID))
					assert.Equal(t, backend.CodeInternalError, reply.Error.Code)
					assert.Contains(t, c.logs(), "replica has stopped")
				})
			}
		})
	}
}

func TestEveryCallInTheBatchOfADeadReplicaFailsOnceEvenIfItComesBack(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session, stream := c.b.client.GetFirst()
		session.Post(mcptest.Initialize(revBatches))
		stream.Reply()
		session.At(c.a.url).Post("[" + mcptest.Request("1", "hold", "{}") + "," + mcptest.Request(`"a\nb"`, "hold", "{}") + "]")
		first, second := c.script.held(t), c.script.held(t)
		c.a.store.fail()
		assert.Equal(t, "1", string(stream.Reply().ID))
		assert.Equal(t, `"a\nb"`, string(stream.Reply().ID))

		first.release()
		c.a.store.restore()
		receive(t, second.ctx.Done())
		staysQuiet(t, stream, time.Minute)
	})
}

func TestACallGivesUpOnAStoreThatStaysDownForLongerThanASessionLives(t *testing.T) {
	t.Parallel()
	simulate(t, setup{Options: ssehandler.Options{SessionTTL: time.Minute}}, func(t *testing.T, c *cluster) {
		ended := make(chan struct{}, 1)
		c.script.on("chatter", func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			c.a.store.fail()
			for req.Notify(ctx, "note", bulky(64<<10)) == nil {
				time.Sleep(time.Second)
			}
			ended <- struct{}{}
			return nil, nil
		})
		session, _ := c.b.client.GetFirst()
		session.At(c.a.url).Post(rpc("chatter", ""))
		time.Sleep(59 * time.Second)
		assert.Empty(t, ended)
		receive(t, ended)
	})
}
