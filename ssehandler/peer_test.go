package ssehandler_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
)

// answerTo returns a response to a request of the server. The outcome is its result or error member.
func answerTo(request mcptest.Message, outcome string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, request.ID, outcome)
}

type callOutcome struct {
	result json.RawMessage
	err    error
}

// askInBackground calls the client through a request or a session.
func askInBackground(ctx context.Context, call func(context.Context, string, json.RawMessage) (json.RawMessage, error)) <-chan callOutcome {
	done := make(chan callOutcome, 1)
	go func() {
		result, err := call(ctx, "elicitation/create", json.RawMessage(`{"message":"sure?"}`))
		done <- callOutcome{result, err}
	}()
	return done
}

func isWithdrawal(t *testing.T, message, request mcptest.Message) {
	t.Helper()
	assert.Equal(t, "notifications/cancelled", message.Method)
	assert.JSONEq(t, fmt.Sprintf(`{"requestId":%s}`, request.ID), string(message.Params))
}

func TestARequestToTheClientIsAnsweredThroughEitherReplica(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPriming)
		for _, url := range []string{c.a.url, c.b.url} {
			began := time.Now()
			r := in.Post(rpc("ask", ""))
			request := r.Message()
			assert.Equal(t, "roots/list", request.Method)
			gets202(t, in.At(url).Post(answerTo(request, "\"result\": {\n\"roots\": []\n}")))
			assert.JSONEq(t, `{"roots":[]}`, string(r.Message().Result))
			assert.Zero(t, time.Since(began))
		}
	})
}

func TestRequestsToTheClientHaveDistinctIDsAcrossReplicas(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		first, second := in.Post(rpc("ask", "")), in.At(c.b.url).Post(rpc("ask", ""))
		fromA, fromB := first.Message(), second.Message()
		assert.NotEqual(t, fromA.ID, fromB.ID)
		gets202(t, in.Post(answerTo(fromB, `"result":{"for":"b"}`)))
		gets202(t, in.Post(answerTo(fromA, `"result":{"for":"a"}`)))
		assert.JSONEq(t, `{"for":"a"}`, string(first.Reply().Result))
		assert.JSONEq(t, `{"for":"b"}`, string(second.Reply().Result))
	})
}

func TestASessionAsksOnTheListeningStream(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		session := sessionOn(t, c, in)
		done := askInBackground(t.Context(), session.Call)
		request := in.At(c.b.url).Get().Message()
		assert.Equal(t, "elicitation/create", request.Method)
		assert.JSONEq(t, `{"message":"sure?"}`, string(request.Params))
		gets202(t, in.At(c.b.url).Post(answerTo(request, `"result":{"action":"accept"}`)))
		assert.Equal(t, callOutcome{result: json.RawMessage(`{"action":"accept"}`)}, receive(t, done))

		_, err := session.Call(t.Context(), "ping", json.RawMessage(`{`))
		assert.ErrorContains(t, err, "not valid JSON")
		assert.ErrorContains(t, session.Notify(t.Context(), "", nil), "method is empty")
	})
}

func TestACallWithoutAStreamOfItsOwnAsksOnTheListeningStream(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		listening := in.Get()
		await := inBackground(t, jsonOnly(in), rpc("ask", ""))
		gets202(t, in.Post(answerTo(listening.Message(), `"result":{"roots":[]}`)))
		assert.JSONEq(t, `{"roots":[]}`, string(await().Reply().Result))

		hangUp := postAndHangUp(t, in, rpc("hold", ""))
		held := c.script.held(t)
		hangUp()
		done := askInBackground(t.Context(), held.Call)
		gets202(t, in.Post(answerTo(listening.Message(), `"result":{}`)))
		assert.NoError(t, receive(t, done).err)

		legacy, stream := c.a.client.GetFirst()
		gets202(t, legacy.Post(rpc("ask", "")))
		gets202(t, legacy.At(c.b.url).Post(answerTo(stream.Message(), `"result":{"roots":[]}`)))
		assert.JSONEq(t, `{"roots":[]}`, string(stream.Message().Result))
	})
}

func TestAnErrorAnswerIsABackendError(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		r, held := in.Post(rpc("hold", "")), c.script.held(t)
		done := askInBackground(t.Context(), held.Call)
		gets202(t, in.At(c.b.url).Post(answerTo(r.Message(), `"error":{"code":-1,"message":"declined","data":[1]}`)))
		assert.Equal(t, &backend.Error{Code: -1, Message: "declined", Data: json.RawMessage(`[1]`)}, receive(t, done).err)

		done = askInBackground(t.Context(), held.Call)
		gets202(t, in.Post(answerTo(r.Message(), `"error":{"code":"none"}`)))
		assert.ErrorContains(t, receive(t, done).err, "malformed error")
	})
}

func TestOnlyTheFirstAnswerFromTheRightSessionCounts(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in, other := c.a.client.Session(revPlain), c.a.client.Session(revPlain)
		r := in.Post(rpc("ask", ""))
		request := r.Message()
		gets202(t, other.Post(answerTo(request, `"result":{"from":"another session"}`)))
		for _, id := range []string{`1`, `""`, `"ask-unknown"`, `"ask-../x"`} {
			gets202(t, in.Post(answerTo(mcptest.Message{ID: json.RawMessage(id)}, `"result":{"from":"nowhere"}`)))
		}
		gets202(t, in.Post(`{"jsonrpc":"2.0","error":{"code":-32700,"message":"no id"}}`))

		c.a.store.deaf.Store(true) // so that both answers are in before the call looks
		gets202(t, in.Post(answerTo(request, `"result":{"from":"first"}`)))
		gets202(t, in.At(c.b.url).Post(answerTo(request, `"result":{"from":"second"}`)))
		assert.JSONEq(t, `{"from":"first"}`, string(r.Reply().Result))
		gets202(t, in.Post(answerTo(request, `"result":{"from":"late"}`)))
	})
}

func TestAnAnswerMayTakeLongerThanAStreamIsKept(t *testing.T) {
	bubble(t, setup{Memory: store.MemoryOptions{Retention: time.Second}}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		done := askInBackground(t.Context(), sessionOn(t, c, in).Call)
		time.Sleep(10 * time.Minute)
		gets202(t, in.Post(answerTo(in.Get().Message(), `"result":{}`)))
		assert.NoError(t, receive(t, done).err)
	})
}

func TestARequestThatTimesOutIsWithdrawn(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		r, held := in.Post(rpc("hold", "")), c.script.held(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		done := askInBackground(ctx, held.Call)
		request := r.Message()
		isWithdrawal(t, r.Message(), request)
		assert.ErrorIs(t, receive(t, done).err, context.DeadlineExceeded)

		gets202(t, in.Post(answerTo(request, `"result":{}`)))
		stream := store.StreamID{Session: in.SessionID(), Name: strings.Trim(string(request.ID), `"`)}
		hold, err := c.memory.Claim(t.Context(), stream, store.Claim{})
		require.NoError(t, err)
		assert.Zero(t, hold.Last, "a late answer is not stored")

		_, err = held.Call(ctx, "ping", nil)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		held.release()
		assert.Empty(t, r.Message().Method, "what nobody waits for is not sent")
	})
}

func TestACancelledCallWithdrawsItsRequestOnTheListeningStream(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		r, held := in.Post(rpc("hold", "")), c.script.held(t)
		done := askInBackground(t.Context(), held.Call)
		request := r.Message()
		gets202(t, in.Post(cancelOf("1")))
		assert.ErrorIs(t, receive(t, done).err, context.Canceled)
		isWithdrawal(t, in.Get().Message(), request)
	})
}

func TestAStoreFailureReachesWhoeverAsksOrAnswers(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		session := sessionOn(t, c, in)
		for _, method := range []string{"Open", "Claim", "Append"} {
			c.a.store.fail(method)
			_, err := session.Call(t.Context(), "ping", nil)
			assert.ErrorIs(t, err, errOutage, method)
		}
		c.a.store.restore()

		done := askInBackground(t.Context(), session.Call)
		answer := answerTo(in.Get().Message(), `"result":{}`)
		c.b.store.fail("Append")
		refusedWith(t, in.At(c.b.url).Post(answer), 503, -32603, "", "store")
		gets202(t, in.Post(answer))
		assert.NoError(t, receive(t, done).err)
	})
}

func TestNotifyOnceComesFromTheReplicaThatLastHeldTheStream(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		onA, onB := sessionOn(t, c, in), sessionOn(t, c, in.At(c.b.url))
		report := func() {
			require.NoError(t, onA.NotifyOnce(t.Context(), "from/a", nil))
			require.NoError(t, onB.NotifyOnce(t.Context(), "from/b", nil))
		}
		c.a.store.deaf.Store(true) // it must not trust the record that it has
		report()
		listening := in.At(c.b.url).Get()
		assert.Equal(t, "from/a", listening.Message().Method, "until a GET, the replica that opened the session")
		report()
		assert.Equal(t, "from/b", listening.Message().Method)
		nothingMoreCame(t, c, in, listening)

		listening.Cut()
		synctest.Wait()
		report()
		c.a.store.restore()
		listening = in.Get()
		assert.Equal(t, "from/b", listening.Message().Method)
		nothingMoreCame(t, c, in, listening)
	})
}
