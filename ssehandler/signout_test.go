package ssehandler_test

import (
	"context"
	"errors"
	"sync/atomic"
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

// holdStateless starts a 2026-07-28 call, which streams so that its headers come.
func holdStateless(t *testing.T, c *cluster, client *mcptest.Client) (*mcptest.Response, *heldCall) {
	return client.Stateless("1", "hold", `{"n":1}`), c.script.held(t)
}

func wasSignedOut(t *testing.T, r *mcptest.Response, held *heldCall) {
	t.Helper()
	failedWith(t, r.Reply(), -32603, "1", "signed out")
	receive(t, held.ctx.Done())
}

func finishes(t *testing.T, r *mcptest.Response, held *heldCall) {
	t.Helper()
	held.release()
	assert.Nil(t, r.Reply().Error)
}

func TestSigningOutEndsAllOfOneOwnerOnEveryReplica(t *testing.T) {
	onBothStores(t, setup{Backend: namesOwners}, func(t *testing.T, c *cluster) {
		var ended, spared []func()
		for _, r := range []*replica{c.a, c.b} {
			for _, user := range []string{"ada", "bob", ""} {
				in := r.as(user).Session(revPriming)
				inSession, heldInSession := in.Post(rpc("hold", `{"n":1}`)), c.script.held(t)
				legacy, legacyStream := r.as(user).GetFirst()
				call, held := holdStateless(t, c, r.as(user))
				listen := r.as(user).Stateless("7", "subscriptions/listen", `{"notifications":`+wantsTools+`}`)
				require.Equal(t, acknowledged, listen.Message().Method)
				if user != "ada" {
					spared = append(spared, func() {
						finishes(t, inSession, heldInSession)
						gets202(t, legacy.Post(rpc("ping", "")))
						finishes(t, call, held)
						assert.Equal(t, toolsChanged, listen.Message().Method)
					})
					continue
				}
				ended = append(ended, func() {
					receive(t, heldInSession.ctx.Done())
					refusedAsUnknown(t, in.Post(rpc("ping", "")))
					legacyStream.Text()
					wasSignedOut(t, call, held)
					assert.Equal(t, "notifications/cancelled", listen.Message().Method)
					assert.Equal(t, "7", string(listen.Message().ID))
					streamEnds(t, listen)
				})
			}
		}
		began := time.Now()
		require.NoError(t, c.a.SignOut(t.Context(), "ada"))
		for _, check := range ended {
			check()
		}
		assert.Less(t, time.Since(began), 5*time.Second, "the documented bound")
		require.NoError(t, c.a.Broadcast(t.Context(), toolsChanged, nil))
		for _, check := range spared {
			check()
		}
		require.Len(t, c.fired("SessionEnded"), 4)
		assert.Equal(t, backend.EndTerminated, c.fired("SessionEnded")[0].reason)
	})
}

func TestSigningOutEndsSessionlessCalls(t *testing.T) {
	bubble(t, setup{Backend: namesOwners, Options: ssehandler.Options{Sessionless: true}}, func(t *testing.T, c *cluster) {
		await, held := inBackground(t, jsonOnly(c.b.as("ada")), rpc("hold", "")), c.script.held(t)
		require.NoError(t, c.a.SignOut(t.Context(), "ada"))
		wasSignedOut(t, await(), held)
	})
}

func TestALateSignOutEndsOnlyTheCallsThatBeganBeforeIt(t *testing.T) {
	for name, skew := range map[string]time.Duration{"the store's clock is ahead": time.Hour, "it is behind": -time.Hour} {
		t.Run(name, func(t *testing.T) {
			bubble(t, setup{Backend: namesOwners}, func(t *testing.T, c *cluster) {
				c.a.store.skew, c.b.store.skew = skew, skew
				var late store.Signal
				stop, err := c.memory.Subscribe(t.Context(), func(signal store.Signal) { late = signal })
				require.NoError(t, err)
				c.b.store.fail()
				before, heldBefore := holdStateless(t, c, c.b.as("ada"))
				require.NoError(t, c.a.SignOut(t.Context(), "ada"))
				stop()
				after, heldAfter := holdStateless(t, c, c.b.as("ada"))

				c.b.store.signal(late)
				time.Sleep(3 * time.Second)
				var readings atomic.Int32
				c.b.store.before(func(method string) error {
					if method == "Now" && readings.Add(1) == 1 {
						time.Sleep(time.Second) // a reading this slow is too rough
					}
					return nil
				})
				wasSignedOut(t, before, heldBefore)
				synctest.Wait()
				finishes(t, after, heldAfter)
			})
		})
	}
}

func TestSigningOutDuringAnOutageFailsButEndsThisReplicasCalls(t *testing.T) {
	bubble(t, setup{Backend: namesOwners}, func(t *testing.T, c *cluster) {
		call, held := holdStateless(t, c, c.a.as("ada"))
		c.a.store.fail()
		require.ErrorIs(t, c.a.SignOut(t.Context(), "ada"), errOutage)
		wasSignedOut(t, call, held)
	})
}

func TestSigningOutNeedsAnOwnerAndTheIndex(t *testing.T) {
	memory, err := store.NewMemory(store.MemoryOptions{})
	require.NoError(t, err)
	h, err := ssehandler.New(newScript(), ssehandler.Options{Store: struct{ store.Store }{memory}})
	require.NoError(t, err)
	defer func() { require.NoError(t, h.Shutdown(context.Background())) }()
	require.ErrorContains(t, h.SignOut(t.Context(), ""), "the owner is empty")
	require.ErrorIs(t, h.SignOut(t.Context(), "ada"), errors.ErrUnsupported)
}
