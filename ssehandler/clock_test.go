package ssehandler_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
)

// Each of these opens a stream, and reads what comes before its silence.
var silentStreams = map[string]func(*mcptest.Client) *mcptest.Response{
	"GET-first": listenTo,
	"listening": func(c *mcptest.Client) *mcptest.Response { return listenTo(c.Session(revPriming)) },
	"call": func(c *mcptest.Client) *mcptest.Response {
		return pastFirstMessage(c.Session(revPriming).Post(rpc("hold", `{"n":1}`)))
	},
	"stateless": func(c *mcptest.Client) *mcptest.Response {
		return pastFirstMessage(c.Stateless("1", "hold", `{"n":1}`))
	},
	"subscription": func(c *mcptest.Client) *mcptest.Response {
		return pastFirstMessage(c.Stateless("1", "subscriptions/listen", "{}"))
	},
}

func pastFirstMessage(stream *mcptest.Response) *mcptest.Response {
	stream.Message()
	return stream
}

func TestEveryKindOfStreamGetsAKeepAliveAfterThirtySecondsOfSilence(t *testing.T) {
	t.Parallel()
	for name, open := range silentStreams {
		t.Run(name, func(t *testing.T) {
			simulate(t, setup{}, func(t *testing.T, c *cluster) {
				stream, began := open(c.a.client), time.Now()
				stream.Patience = time.Hour
				for n := range time.Duration(4) {
					assert.Equal(t, keepAliveBlock, stream.Block().Raw)
					assert.Equal(t, (n+1)*30*time.Second, time.Since(began))
				}
			})
		})
	}
}

func TestAMessagePutsOffTheKeepAlive(t *testing.T) {
	t.Parallel()
	simulate(t, setup{Options: ssehandler.Options{KeepAlive: 7 * time.Second}}, func(t *testing.T, c *cluster) {
		session, stream := c.a.client.GetFirst()
		time.Sleep(6 * time.Second)
		c.a.send(t, session, "hello")
		assert.Equal(t, "hello", stream.Block().Data)
		began := time.Now()
		assert.Equal(t, keepAliveBlock, stream.Block().Raw)
		assert.Equal(t, 7*time.Second, time.Since(began))
	})
}

func TestASilentCallBecomesAStreamAfterAQuarterOfASecond(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPlain)
		quick := session.Post(rpc("sleep", `{"ms":249}`))
		assert.Equal(t, "application/json", quick.Header.Get("Content-Type"))
		assert.Empty(t, c.fired("StreamOpened"))

		began := time.Now()
		slow := session.Post(rpc("sleep", `{"ms":1000}`))
		assert.Equal(t, openBlock, slow.Block().Raw)
		assert.Equal(t, 250*time.Millisecond, time.Since(began))
		assert.Nil(t, slow.Reply().Error)

		began = time.Now()
		assert.Equal(t, 1, progressIn(t, session.Post(rpc("hold", `{"n":1,"ms":10}`)).Message()))
		assert.Equal(t, 10*time.Millisecond, time.Since(began), "a message does not wait for that")
	})
}

func TestAStatelessCallKeepsItsStatusOpenUntilAKeepAliveIsDue(t *testing.T) {
	t.Parallel()
	simulate(t, setup{Options: ssehandler.Options{KeepAlive: 5 * time.Second}}, func(t *testing.T, c *cluster) {
		assert.Equal(t, "application/json", c.a.client.Stateless("1", "sleep", `{"ms":4999}`).Header.Get("Content-Type"))
		began := time.Now()
		stream := c.a.client.Stateless("1", "sleep", `{"ms":12000}`)
		assert.Equal(t, 5*time.Second, time.Since(began))
		assert.Equal(t, openBlock+keepAliveBlock+"event: message\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"resultType\":\"complete\"}}\n\n", stream.Text())
	})
}

func TestAnIdleStreamClosesAfterFiveMinutesAndItsSessionLivesOn(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session, stream := c.a.client.GetFirst()
		staysQuiet(t, stream, 4*time.Minute)
		time.Sleep(time.Second)
		c.b.send(t, session, "hello")
		stream.Event()
		block, after := pastKeepAlives(t, stream)
		assert.Equal(t, closeBlock, block.Raw)
		assert.Equal(t, 5*time.Minute, after)
		streamEnds(t, stream)

		time.Sleep(5 * time.Second)
		c.a.send(t, session, "again")
		assert.Equal(t, "again", c.a.client.Resume(stream.LastID).Event().Data)
	})
}

func TestAStreamIsNotIdleWhileACallRunsOnAnyReplica(t *testing.T) {
	t.Parallel()
	simulate(t, setup{Options: ssehandler.Options{IdleTimeout: time.Minute}}, func(t *testing.T, c *cluster) {
		session, stream := c.a.client.GetFirst()
		for _, r := range []*replica{c.a, c.b} {
			session.At(r.url).Post(rpc("sleep", `{"ms":200000}`))
			block, after := pastKeepAlives(t, stream)
			assert.Contains(t, block.Data, `"result"`)
			assert.Equal(t, 200*time.Second, after)
		}
		block, after := pastKeepAlives(t, stream)
		assert.Equal(t, closeBlock, block.Raw)
		assert.Equal(t, time.Minute, after)
	})
}

func TestIdleSparesInitializedSessionsByDefault(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session, stream := c.a.client.GetFirst()
		session.Post(mcptest.Initialize(revGetFirst))
		stream.Reply()
		staysQuiet(t, stream, 11*time.Minute)
		staysQuiet(t, listenTo(c.a.client.Session(revPriming)), 11*time.Minute)
	})
}

func TestAnOptionClosesTheIdleStreamsOfInitializedSessions(t *testing.T) {
	t.Parallel()
	options := ssehandler.Options{IdleTimeout: time.Minute, CloseIdleInitialized: true}
	simulate(t, setup{Options: options}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPriming)
		stream := listenTo(session)
		time.Sleep(11 * time.Second)
		session.Post(rpc("ping", "")).Reply()
		block, after := pastKeepAlives(t, stream)
		assert.Equal(t, retryBlock, block.Raw)
		assert.Equal(t, time.Minute, after, "counted from the last call")
		streamEnds(t, stream)

		staysQuiet(t, pastFirstMessage(session.Post(rpc("hold", `{"n":1}`))), 3*time.Minute)
	})
}

func TestAnUnusedSessionExpires(t *testing.T) {
	t.Parallel()
	for life, open := range map[time.Duration]func(*mcptest.Client) *mcptest.Client{
		2 * time.Hour: func(c *mcptest.Client) *mcptest.Client { return c.Session(revPlain) },
		5 * time.Minute: func(c *mcptest.Client) *mcptest.Client {
			session, stream := c.GetFirst()
			stream.Cut()
			return session
		},
	} {
		simulate(t, setup{}, func(t *testing.T, c *cluster) {
			session := open(c.a.client)
			time.Sleep(life - time.Second)
			c.a.send(t, session, numbered(1)) // finds the session, and is no use of it
			time.Sleep(time.Second)
			assert.Equal(t, http.StatusNotFound, session.Get().StatusCode)

			time.Sleep(time.Minute)
			ended := c.fired("SessionEnded")
			require.Len(t, ended, 1)
			assert.Equal(t, backend.EndExpired, ended[0].reason)
		})
	}
}

func TestWaitingClientsKeepTheirSessionAlive(t *testing.T) {
	t.Parallel()
	simulate(t, setup{Options: ssehandler.Options{SessionTTL: 3 * time.Second}}, func(t *testing.T, c *cluster) {
		for _, name := range []string{"GET-first", "listening", "call"} {
			stream := silentStreams[name](c.a.client)
			staysQuiet(t, stream, time.Minute)
			session := c.a.client.With("Mcp-Session-Id", stream.Header.Get("Mcp-Session-Id"))
			assert.Equal(t, http.StatusAccepted, session.Post(numbered(1)).StatusCode, name)
			stream.Cut()
		}
		jsonOnly := c.a.client.Session(revPlain).With("Accept", "application/json")
		assert.Nil(t, jsonOnly.Post(rpc("sleep", `{"ms":20000}`)).Reply().Error)
	})
}

func TestExpiryCancelsACallWhoseClientIsGone(t *testing.T) {
	t.Parallel()
	simulate(t, setup{Options: ssehandler.Options{SessionTTL: time.Minute}}, func(t *testing.T, c *cluster) {
		c.a.client.Session(revPlain).Post(rpc("hold", "")).Cut()
		call := c.script.held(t)
		time.Sleep(59 * time.Second)
		require.NoError(t, call.ctx.Err())
		time.Sleep(6 * time.Second)
		synctest.Wait()
		assert.Error(t, call.ctx.Err())
	})
}
