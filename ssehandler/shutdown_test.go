package ssehandler_test

import (
	"context"
	"encoding/json"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// beginShutdown runs a Shutdown method as far as it gets without time passing.
func beginShutdown(ctx context.Context, shutdown func(context.Context) error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- shutdown(ctx) }()
	synctest.Wait()
	return done
}

// eachShutdown simulates a test for both ways to shut replica a down.
func eachShutdown(t *testing.T, test func(t *testing.T, c *cluster, shutdown func(context.Context) error)) {
	t.Helper()
	t.Run("server", func(t *testing.T) {
		simulate(t, setup{}, func(t *testing.T, c *cluster) { test(t, c, c.a.server.Shutdown) })
	})
	t.Run("handler", func(t *testing.T) {
		simulate(t, setup{}, func(t *testing.T, c *cluster) { test(t, c, c.a.Shutdown) })
	})
}

func TestShutdownEndsListeningStreamsAndLeavesTheirSessions(t *testing.T) {
	t.Parallel()
	eachShutdown(t, func(t *testing.T, c *cluster, shutdown func(context.Context) error) {
		getFirst, first := c.a.client.GetFirst()
		session := c.a.client.Session(revPriming)
		listening := listenTo(session)
		subscription := c.a.openSubscription(t, "7", wantsTools)
		c.a.send(t, getFirst, "last")

		began, done := time.Now(), beginShutdown(t.Context(), shutdown)
		assert.Equal(t, messageBlock(getFirst.SessionID(), 1, "last")+closeBlock, first.Text())
		assert.Equal(t, retryBlock, listening.Text())
		const meta = `"_meta":{"io.modelcontextprotocol/subscriptionId":7}`
		assert.JSONEq(t, mcptest.Notification("notifications/cancelled", `{"requestId":7,`+meta+`}`), subscription.Event().Data)
		assert.JSONEq(t, `{"jsonrpc":"2.0","id":7,"result":{"resultType":"complete",`+meta+`}}`, subscription.Event().Data)
		streamEnds(t, subscription)
		require.NoError(t, receive(t, done))
		assert.Less(t, time.Since(began), time.Second)

		c.b.send(t, session, numbered(1))
		assert.Equal(t, numbered(1), session.At(c.b.url).Resume(listening.LastID).Event().Data)
		assert.Empty(t, c.fired("SessionEnded"))
	})
}

func TestShutdownLetsRunningCallsReachTheirClients(t *testing.T) {
	t.Parallel()
	eachShutdown(t, func(t *testing.T, c *cluster, shutdown func(context.Context) error) {
		const params = `{"n":2,"ms":5000}`
		stateless := c.a.client.Stateless("1", "hold", `{"n":1}`)
		post := c.a.client.Session(revPriming).Post(rpc("count", params))
		getFirst, stream := c.a.client.GetFirst()
		getFirst.Post(rpc("count", params))

		done := beginShutdown(t.Context(), shutdown)
		time.Sleep(15 * time.Second)
		require.Empty(t, done)
		c.script.held(t).release()
		for _, r := range []*mcptest.Response{stateless, post, stream} {
			assert.Nil(t, r.Reply().Error)
		}
		streamEnds(t, stateless)
		streamEnds(t, post)
		assert.Equal(t, closeBlock, stream.Text())
		assert.NoError(t, receive(t, done))
	})
}

func TestShutdownDoesNotWaitForTheCallsOfOtherReplicas(t *testing.T) {
	t.Parallel()
	eachShutdown(t, func(t *testing.T, c *cluster, shutdown func(context.Context) error) {
		session := c.b.client.Session(revPlain)
		cursor := pastFirstMessage(session.Post(rpc("hold", `{"n":1}`))).LastID
		resumed := session.At(c.a.url).Resume(cursor)
		done := beginShutdown(t.Context(), shutdown)
		assert.Equal(t, openBlock+placeholderBlock(cursor)+retryBlock, resumed.Text())
		assert.NoError(t, receive(t, done))
		assert.NoError(t, c.script.held(t).ctx.Err())
	})
}

func TestShutdownEndsListeningStreamsInAnOutageToo(t *testing.T) {
	t.Parallel()
	eachShutdown(t, func(t *testing.T, c *cluster, shutdown func(context.Context) error) {
		_, stream := c.a.client.GetFirst()
		c.a.store.fail()
		done := beginShutdown(t.Context(), shutdown)
		assert.Equal(t, closeBlock, stream.Text())
		assert.NoError(t, receive(t, done))
	})
}

func TestShutdownEndsASubscriptionThatIsNotYetAcknowledged(t *testing.T) {
	t.Parallel()
	eachShutdown(t, func(t *testing.T, c *cluster, shutdown func(context.Context) error) {
		done := make(chan error, 1)
		c.script.on("subscriptions/listen", func(ctx context.Context, _ *backend.Request) (json.RawMessage, error) {
			go func() { done <- shutdown(t.Context()) }()
			<-ctx.Done()
			return nil, ctx.Err()
		})
		stream := c.a.client.Stateless("1", "subscriptions/listen", "{}")
		assert.Nil(t, stream.Reply().Error)
		streamEnds(t, stream)
		assert.NoError(t, receive(t, done))
	})
}

func TestTheHandlersShutdownWaitsForACallWhoseClientIsAway(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPlain)
		post := pastFirstMessage(session.Post(rpc("hold", `{"n":1}`)))
		post.Cut()
		first, second := beginShutdown(t.Context(), c.a.Shutdown), beginShutdown(t.Context(), c.a.Shutdown)
		time.Sleep(time.Minute)
		require.Empty(t, first)
		c.script.held(t).release()
		require.NoError(t, receive(t, first))
		require.NoError(t, receive(t, second))
		assert.Equal(t, releasedResponse, session.At(c.b.url).Resume(post.LastID).Event().Data)
	})
}

func TestADrainingHandlerTakesNoNewWorkButLetsClientsAnswerAndResume(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPlain)
		post := session.Post(rpc("ask", ""))
		question := post.Message()
		post.Cut()
		refusesNewWork := func() {
			for name, refused := range map[string]*mcptest.Response{
				"call":       session.Post(rpc("ping", "")),
				"stateless":  c.a.client.Stateless("1", "ping", "{}"),
				"initialize": c.a.client.Post(mcptest.Initialize(revPlain)),
				"first GET":  c.a.client.Get(),
			} {
				assert.Equal(t, http.StatusServiceUnavailable, refused.StatusCode, name)
				assert.Contains(t, refused.Reply().Error.Message, "shutting down", name)
			}
		}
		done := beginShutdown(t.Context(), c.a.Shutdown)
		refusesNewWork()
		assert.Equal(t, retryBlock, session.Get().Text())

		resumed := session.Resume(post.LastID)
		session.Post(`{"jsonrpc":"2.0","id":` + string(question.ID) + `,"result":{"roots":[]}}`)
		assert.JSONEq(t, `{"roots":[]}`, string(resumed.Reply().Result))
		streamEnds(t, resumed)
		require.NoError(t, receive(t, done))
		refusesNewWork()
		assert.Equal(t, sentAway+retryBlock, session.Get().Text())
	})
}

func TestAShutdownThatRunsOutOfTimeFailsTheRemainingCalls(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		stubborn := make(chan struct{})
		defer close(stubborn)
		c.script.on("ignore", func(context.Context, *backend.Request) (json.RawMessage, error) {
			<-stubborn
			return nil, nil
		})
		session := c.a.client.Session(revPlain)
		away := pastFirstMessage(session.Post(rpc("hold", `{"n":1}`)))
		away.Cut()
		getFirst, stream := c.a.client.GetFirst()
		getFirst.Post(rpc("hold", ""))
		waiting := []*mcptest.Response{stream, session.Post(rpc("ignore", "")), c.a.client.Stateless("1", "hold", `{"n":1}`)}

		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		began, done := time.Now(), beginShutdown(ctx, c.a.Shutdown)
		for _, r := range waiting {
			assert.Contains(t, r.Reply().Error.Message, "shut down")
		}
		assert.ErrorIs(t, receive(t, done), context.DeadlineExceeded)
		assert.InDelta(t, 10.5, time.Since(began).Seconds(), 0.5)
		assert.Contains(t, session.At(c.b.url).Resume(away.LastID).Reply().Error.Message, "shut down")
	})
}

func TestShutdownFindsTheStatelessCallsThatAreLeftInWhateverOrderOthersEnded(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		var responses [6]*mcptest.Response
		var calls [6]*heldCall
		for i := range calls {
			responses[i], calls[i] = c.a.client.Stateless("1", "hold", `{"n":1}`), c.script.held(t)
		}
		for _, i := range []int{1, 5, 0} {
			calls[i].release()
			assert.Nil(t, responses[i].Reply().Error)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		done := beginShutdown(ctx, c.a.Shutdown)
		for _, r := range responses[2:5] {
			assert.Contains(t, r.Reply().Error.Message, "shut down")
		}
		assert.ErrorIs(t, receive(t, done), context.DeadlineExceeded)
	})
}

func TestDrainEndsListeningStreamsAndStillServesCalls(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPlain)
		listening := listenTo(session)
		c.a.Drain()
		assert.Equal(t, retryBlock, listening.Text())
		assert.Equal(t, retryBlock, session.Get().Text())
		assert.Nil(t, session.Post(rpc("echo", "{}")).Reply().Error)
		c.a.client.Session(revPlain)
	})
}
