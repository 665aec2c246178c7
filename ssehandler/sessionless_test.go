package ssehandler_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
)

var sessionless = ssehandler.Options{Sessionless: true}

func TestSessionlessServesOlderRevisionsWithoutTheStore(t *testing.T) {
	bubble(t, setup{Options: sessionless}, func(t *testing.T, c *cluster) {
		c.a.store.before(func(method string) error {
			t.Errorf("the store's %s was called", method)
			return errOutage
		})
		for _, revision := range []string{revPriming, revPlain, revBatches} {
			opened := c.a.client.With("Mcp-Session-Id", "the-platform's").Post(mcptest.Initialize(revision))
			assert.Contains(t, string(opened.Reply().Result), revision)
			assert.Empty(t, opened.Header.Values("Mcp-Session-Id"))

			for _, id := range []string{"", "the-platform's", "one, two"} {
				in := c.a.client.With("Mcp-Protocol-Version", revision, "Mcp-Session-Id", id)
				gets202(t, in.Post(mcptest.Notification("notifications/initialized", "{}")))
				assert.JSONEq(t, "{}", string(in.Post(rpc("ping", "")).Reply().Result))
				stream := in.Post(rpc("count", `{"n":1,"ms":400}`))
				assert.Equal(t, "event: message\ndata: "+progressed(1)+"\n\n", stream.Block().Raw)
				assert.JSONEq(t, `{"counted":1}`, string(stream.Reply().Result))
				refusedWith(t, in.Post(rpc("unknown", "")), http.StatusOK, -32601, "1", "no such method")

				refused := in.Get()
				refusedWith(t, refused, http.StatusMethodNotAllowed, -32600, "", "no sessions")
				assert.Equal(t, "POST", refused.Header.Get("Allow"))
			}
		}
		assert.JSONEq(t, `[{"jsonrpc":"2.0","id":1,"result":{}},{"jsonrpc":"2.0","id":1,"result":{}}]`,
			c.a.client.Post("["+rpc("ping", "")+","+rpc("ping", "")+"]").Text())
		refusedWith(t, c.a.client.With("Mcp-Protocol-Version", revPlain).Post("["+rpc("ping", "")+"]"), 400, -32600, "", "no batches")
		assert.Empty(t, c.fired("SessionOpened"))
	})
}

// countingKeeper counts the sessions that are attached.
type countingKeeper struct {
	*script
	attached *atomic.Int32
	detach   func()
}

func (k countingKeeper) Attach(*http.Request, backend.Session) error {
	k.attached.Add(1)
	return nil
}

func (countingKeeper) Sync(backend.Session) {}

func (k countingKeeper) Detach(backend.Session) {
	if k.detach != nil {
		k.detach()
	}
	k.attached.Add(-1)
}

func TestAOneCallSessionHasNegotiatedAndEndsWithItsCall(t *testing.T) {
	var attached atomic.Int32
	keeper := func(s *script) backend.Handler { return countingKeeper{script: s, attached: &attached} }
	bubble(t, setup{Options: sessionless, Backend: keeper}, func(t *testing.T, c *cluster) {
		hangUp := postAndHangUp(t, c.a.client.With("Mcp-Protocol-Version", revPlain), rpc("hold", ""))
		held := c.script.held(t)
		assert.EqualValues(t, 1, attached.Load())
		state := held.Session.State()
		assert.True(t, state.Initialized)
		assert.Equal(t, revPlain, state.Revision)
		assert.True(t, json.Valid(state.InitializeParams))
		assert.Empty(t, held.Session.ID())
		_, err := held.Session.Call(t.Context(), "roots/list", nil)
		require.ErrorIs(t, err, errors.ErrUnsupported)
		require.ErrorContains(t, err, "Sessionless")

		hangUp()
		synctest.Wait()
		require.ErrorIs(t, held.ctx.Err(), context.Canceled)
		assert.Zero(t, attached.Load())
	})
}
