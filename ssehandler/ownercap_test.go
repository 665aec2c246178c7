package ssehandler_test

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

func capped(sessions int) setup {
	return setup{Backend: namesOwners, Options: ssehandler.Options{MaxOwnerSessions: sessions}}
}

func (r *replica) as(user string) *mcptest.Client { return r.client.With("X-User", user) }

// onBothStores runs a test in real time, on the memory store and on Redis.
func onBothStores(t *testing.T, s setup, test func(t *testing.T, c *cluster)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) { test(t, start(t, s)) })
	t.Run("redis", func(t *testing.T) {
		server := redistest.Start(t)
		s.Store = func() store.Store {
			opened, err := redisstore.New(t.Context(), server.Client(t), redisstore.Options{Timeout: mcptest.Patience})
			require.NoError(t, err)
			return opened
		}
		test(t, start(t, s))
	})
}

func TestANewSessionEndsItsOwnersLeastRecentlyUsedOne(t *testing.T) {
	bubble(t, capped(2), func(t *testing.T, c *cluster) {
		others := []*mcptest.Client{c.a.as("bob").Session(revPlain), c.a.as("").Session(revPlain), c.a.as("").Session(revPlain), c.b.as("").Session(revPlain)}
		first := c.a.as("ada").Session(revPlain)
		second, stream := c.b.as("ada").GetFirst()
		time.Sleep(time.Second)
		stillServes(t, first)
		time.Sleep(time.Second)

		third := c.a.as("ada").Session(revPriming)
		stream.Text() // it ends
		refusedAsUnknown(t, second.Post(rpc("ping", "")))
		c.b.as("ada").GetFirst()
		refusedAsUnknown(t, first.Post(rpc("ping", "")))
		for _, in := range append(others, third) {
			stillServes(t, in)
		}
		ended := c.fired("SessionEnded")
		require.Len(t, ended, 2)
		assert.Equal(t, first.SessionID(), ended[1].session.ID)
		assert.Equal(t, backend.EndEvicted, ended[1].reason)
	})
}

func TestACallWithoutAStreamOnAnotherReplicaProtectsItsSession(t *testing.T) {
	onBothStores(t, capped(2), func(t *testing.T, c *cluster) {
		first := c.a.as("ada").Session(revPlain)
		await := inBackground(t, jsonOnly(first.At(c.b.url)), rpc("hold", ""))
		held := c.script.held(t)
		second := c.a.as("ada").Session(revPlain)
		third, stream := c.a.as("ada").GetFirst()
		refusedAsUnknown(t, second.Post(rpc("ping", "")))

		gets202(t, third.Post(rpc("hold", "")))
		c.script.held(t)
		refusedWith(t, c.a.as("ada").Post(rpc("initialize", `{"protocolVersion":"2025-06-18"}`)), http.StatusTooManyRequests, -32600, "1", "MaxOwnerSessions")
		refusedWith(t, c.b.as("ada").Get(), http.StatusTooManyRequests, -32600, "", "MaxOwnerSessions")
		assert.Len(t, c.fired("SessionOpened"), 3)
		assert.Len(t, c.fired("SessionEnded"), 1)

		held.release()
		require.Nil(t, await().Reply().Error)
		c.a.as("ada").Session(revPlain)
		refusedAsUnknown(t, first.Post(rpc("ping", "")))
		stream.Cut()
	})
}

func TestALongCallProtectsItsSessionUntilItsReplicaIsGone(t *testing.T) {
	bubble(t, capped(1), func(t *testing.T, c *cluster) {
		in := c.b.as("ada").Session(revPlain)
		postAndHangUp(t, jsonOnly(in), rpc("hold", ""))
		c.script.held(t)
		for range 10 {
			time.Sleep(7 * time.Second)
			require.Equal(t, http.StatusTooManyRequests, c.a.as("ada").Post(mcptest.Initialize(revPlain)).StatusCode)
		}
		assert.Equal(t, []string{in.SessionID()}, sessionsInStore(t, c))
		c.b.store.fail()
		time.Sleep(15 * time.Second)
		stillServes(t, c.a.as("ada").Session(revPlain))
	})
}

func TestSessionsOpenedAtOnceEndAtTheCap(t *testing.T) {
	onBothStores(t, capped(3), func(t *testing.T, c *cluster) {
		var group sync.WaitGroup
		for i := range 24 {
			client := []*replica{c.a, c.b}[i%2].as("ada")
			group.Go(func() {
				method, body := http.MethodPost, mcptest.Initialize(revPlain)
				if i%3 == 0 {
					method, body = http.MethodGet, ""
				}
				if r, err := client.Try(method, body); assert.NoError(t, err) && method == http.MethodPost {
					assert.Equal(t, http.StatusOK, r.StatusCode)
				}
			})
		}
		group.Wait()
		digest := sha256.Sum256([]byte("ada"))
		owned, err := c.a.store.Store.(store.OwnerIndex).OwnedSessions(t.Context(), hex.EncodeToString(digest[:]))
		require.NoError(t, err)
		assert.Len(t, owned, 3)
	})
}

// refusingAttach is a backend that takes up no session whose request has the header X-Refuse.
type refusingAttach struct{ namingOwner }

func (refusingAttach) Attach(r *http.Request, _ backend.Session) error {
	if r.Header.Get("X-Refuse") != "" {
		return &backend.Error{Code: -1, Message: "refused"}
	}
	return nil
}

func (refusingAttach) Sync(backend.Session)   {}
func (refusingAttach) Detach(backend.Session) {}

func TestASessionThatFailsToOpenEvictsNothing(t *testing.T) {
	s := capped(1)
	s.Backend = func(s *script) backend.Handler { return refusingAttach{namingOwner{s}} }
	bubble(t, s, func(t *testing.T, c *cluster) {
		in := c.a.as("ada").Session(revPlain)
		c.script.on("initialize", returning("", &backend.Error{Code: -32602, Message: "no"}))
		assert.Equal(t, http.StatusBadRequest, c.b.as("ada").Post(mcptest.Initialize(revPlain)).StatusCode)
		assert.Equal(t, http.StatusBadRequest, c.b.as("ada").With("X-Refuse", "yes").Get().StatusCode)
		synctest.Wait()
		assert.Equal(t, []string{in.SessionID()}, sessionsInStore(t, c))
	})
}

func TestACallThatCannotProtectItsSessionIsRefused(t *testing.T) {
	bubble(t, capped(1), func(t *testing.T, c *cluster) {
		in := c.a.as("ada").Session(revPlain)
		c.a.store.fail("MarkBusy")
		assert.Equal(t, http.StatusServiceUnavailable, in.Post(rpc("echo", "")).StatusCode)
		c.a.store.restore()
		stillServes(t, in)
		stillServes(t, c.b.as("ada").Session(revPlain))
	})
}

func TestTheCapNeedsTheIndex(t *testing.T) {
	memory, err := store.NewMemory(store.MemoryOptions{})
	require.NoError(t, err)
	_, err = ssehandler.New(newScript(), ssehandler.Options{Store: struct{ store.Store }{memory}, MaxOwnerSessions: 1})
	require.ErrorContains(t, err, "MaxOwnerSessions needs a Store that is a store.OwnerIndex")
	_, err = ssehandler.New(newScript(), ssehandler.Options{MaxOwnerSessions: -1})
	require.ErrorContains(t, err, "MaxOwnerSessions")
}
