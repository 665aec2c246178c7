package ssehandler_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func TestASecondReplicaHasTheRecordedState(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		before := sessionOn(t, c, in.At(c.b.url)).State()
		c.b.store.deaf.Store(true)
		for _, body := range []string{
			rpc("logging/setLevel", `{"level":"debug"}`), rpc("logging/setLevel", `{"level":"error"}`),
			aboutURI("resources/subscribe", "c"), aboutURI("resources/subscribe", "a"), aboutURI("resources/subscribe", "a"),
			aboutURI("resources/subscribe", "b"), aboutURI("resources/unsubscribe", "b"), aboutURI("resources/unsubscribe", "d"),
		} {
			require.Nil(t, in.Post(body).Reply().Error)
		}
		state := sessionOn(t, c, in.At(c.b.url)).State()
		assert.Greater(t, state.Version, before.Version)
		assert.Equal(t, backend.State{
			Version: state.Version, Revision: revPlain, InitializeParams: c.script.requests("initialize")[0].Params,
			Initialized: true, LogLevel: "error", Subscriptions: []string{"a", "c"},
		}, state)
	})
}

func TestWhatTheBackendRefusesIsNotRecorded(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		before := sessionOn(t, c, in).State()
		for _, method := range []string{"logging/setLevel", "resources/subscribe"} {
			c.script.on(method, returning("", &backend.Error{Code: -32602, Message: "no"}))
			failedWith(t, in.Post(rpc(method, `{"level":"debug","uri":"a"}`)).Reply(), -32602, "1", "no")
		}
		assert.Equal(t, before, sessionOn(t, c, in).State())
	})
}

func TestChangesMadeAtOnceOnBothReplicasAllCount(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		c.script.on("resources/subscribe", func(context.Context, *backend.Request) (json.RawMessage, error) {
			time.Sleep(time.Millisecond) // until all have read the same version
			return nil, nil
		})
		c.a.store.deaf.Store(true)
		c.b.store.deaf.Store(true)
		uris := strings.Split("abcdefgh", "")
		var awaits []func() *mcptest.Response
		for i, uri := range uris {
			awaits = append(awaits, inBackground(t, in.At([]string{c.a.url, c.b.url}[i%2]), aboutURI("resources/subscribe", uri)))
		}
		for _, await := range awaits {
			assert.Nil(t, await().Reply().Error)
		}
		assert.Equal(t, uris, sessionOn(t, c, in).State().Subscriptions)
	})
}

func TestAChangeThatCannotBeRecordedGets503(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		c.a.store.fail("Update")
		refusedWith(t, in.Post(aboutURI("resources/subscribe", "a")), 503, -32603, "1", "store")
		refusedWith(t, c.a.client.Post(mcptest.Initialize(revPlain)), 503, -32603, "0", "store")
		assert.Equal(t, []string{in.SessionID()}, sessionsInStore(t, c))
		assert.Empty(t, sessionOn(t, c, in).State().Subscriptions)
	})
}

func TestASessionGoesOnAfterTheStoreHasLostItsNewestWrites(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		backup, err := c.memory.Load(t.Context(), in.SessionID())
		require.NoError(t, err)
		require.Nil(t, in.Post(aboutURI("resources/subscribe", "lost")).Reply().Error)
		synctest.Wait()
		c.a.store.deaf.Store(true)
		_, err = c.memory.Delete(t.Context(), backup.ID)
		require.NoError(t, err)
		require.NoError(t, c.memory.Create(t.Context(), backup, 1))

		require.Nil(t, in.Post(aboutURI("resources/subscribe", "new")).Reply().Error)
		assert.Equal(t, []string{"new"}, sessionOn(t, c, in).State().Subscriptions)
	})
}

func TestAnUnreadableRecordGets503AndIsLogged(t *testing.T) {
	for data, cause := range map[string]string{`{"v":2}`: "format version 2", `{"v":`: "damaged", `{"v":1,"created":"now"}`: "damaged"} {
		t.Run(cause, func(t *testing.T) {
			bubble(t, setup{}, func(t *testing.T, c *cluster) {
				in := c.a.client.Session(revPlain)
				stored, err := c.memory.Load(t.Context(), in.SessionID())
				require.NoError(t, err)
				stored.Data = []byte(data)
				require.NoError(t, c.memory.Update(t.Context(), stored))
				for _, url := range []string{c.a.url, c.b.url} {
					refusedWith(t, in.At(url).Post(rpc("ping", "")), 503, -32603, "1", "store")
				}
				assert.Contains(t, c.logs(), cause)
			})
		})
	}
}
