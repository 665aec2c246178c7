package ssehandler_test

import (
	"errors"
	"maps"
	"net/http"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// notingKeeper is one replica's backend.SessionKeeper. It notes each call as it returns.
type notingKeeper struct {
	*script

	mu       sync.Mutex
	calls    []string
	sessions map[backend.Session]backend.State // as of Attach or the last Sync
	attach   func(backend.Session) error
	after    func() // ends Sync and Detach
}

func (k *notingKeeper) Attach(_ *http.Request, s backend.Session) error {
	k.mu.Lock()
	attach, state := k.attach, s.State()
	k.mu.Unlock()
	if attach != nil {
		if err := attach(s); err != nil {
			return err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.calls, k.sessions[s] = append(k.calls, "Attach"), state
	return nil
}

func (k *notingKeeper) Sync(s backend.Session) {
	k.note("Sync", func() {
		if _, kept := k.sessions[s]; kept {
			k.sessions[s] = s.State()
		}
	})
}

func (k *notingKeeper) Detach(s backend.Session) { k.note("Detach", func() { delete(k.sessions, s) }) }

func (k *notingKeeper) note(call string, change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.calls = append(k.calls, call)
	change()
	if k.after != nil {
		k.after()
	}
}

func (k *notingKeeper) onAttach(attach func(backend.Session) error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.attach = attach
}

// news returns the calls since it was last asked.
func (k *notingKeeper) news() (calls []string) {
	synctest.Wait()
	k.mu.Lock()
	defer k.mu.Unlock()
	calls, k.calls = k.calls, nil
	return calls
}

func (k *notingKeeper) kept() map[backend.Session]backend.State {
	synctest.Wait()
	k.mu.Lock()
	defer k.mu.Unlock()
	return maps.Clone(k.sessions)
}

func withKeepers(t *testing.T, after func(), test func(t *testing.T, c *cluster, a, b *notingKeeper)) {
	var keepers []*notingKeeper
	s := setup{Backend: func(s *script) backend.Handler {
		keepers = append(keepers, &notingKeeper{script: s, sessions: map[backend.Session]backend.State{}, after: after})
		return keepers[len(keepers)-1]
	}}
	bubble(t, s, func(t *testing.T, c *cluster) { test(t, c, keepers[0], keepers[1]) })
}

func TestAKeeperHearsOfASessionOnEachReplicaThatServesIt(t *testing.T) {
	withKeepers(t, nil, func(t *testing.T, c *cluster, a, b *notingKeeper) {
		in := c.a.client.Session(revPlain)
		assert.Equal(t, []string{"Attach", "Sync", "Sync"}, a.news())
		assert.Empty(t, b.news())

		onB := sessionOn(t, c, in.At(c.b.url))
		assert.Same(t, onB, sessionOn(t, c, in.At(c.b.url)))
		assert.Equal(t, []string{"Attach"}, b.news())
		assert.True(t, b.kept()[onB].Initialized)

		gets202(t, in.Post(cancelOf("1"))) // changes the record, but not the state
		require.Nil(t, in.Post(rpc("logging/setLevel", `{"level":"error"}`)).Reply().Error)
		assert.Equal(t, "error", b.kept()[onB].LogLevel)

		assert.Equal(t, 204, in.Do(http.MethodDelete, "").StatusCode)
		for _, k := range []*notingKeeper{a, b} {
			assert.Equal(t, []string{"Sync", "Detach"}, k.news())
			assert.Empty(t, k.kept())
		}
	})
}

func TestRequestsThatArriveTogetherAttachOnce(t *testing.T) {
	withKeepers(t, nil, func(t *testing.T, c *cluster, _, b *notingKeeper) {
		in := c.a.client.Session(revPlain).At(c.b.url)
		var awaits []func() *mcptest.Response
		for range 8 {
			awaits = append(awaits, inBackground(t, in, rpc("ping", "")))
		}
		for _, await := range awaits {
			assert.Nil(t, await().Reply().Error)
		}
		assert.Equal(t, []string{"Attach"}, b.news())
	})
}

func TestAFailedInitializeAndAShutdownDetach(t *testing.T) {
	withKeepers(t, nil, func(t *testing.T, c *cluster, a, _ *notingKeeper) {
		in := c.a.client.Session(revPlain)
		a.news()
		c.script.on("initialize", returning("", errors.New("no")))
		assert.NotNil(t, c.a.client.Post(mcptest.Initialize(revPlain)).Reply().Error)
		assert.Equal(t, []string{"Attach", "Detach"}, a.news())

		require.NoError(t, c.a.Shutdown(t.Context()))
		assert.Equal(t, []string{"Detach"}, a.news())
		refusedWith(t, in.Post(rpc("ping", "")), 503, -32603, "1", "shutting down")
		assert.Empty(t, a.news())
	})
}

func TestAFailedAttachRefusesOnlyThatRequest(t *testing.T) {
	for name, test := range map[string]struct {
		attach       func(backend.Session) error
		status, code int
		cause        string
	}{
		"backend error": {func(backend.Session) error { return &backend.Error{Code: 7, Message: "no server"} }, 400, 7, "no server"},
		"plain error":   {func(backend.Session) error { return errors.New("private") }, 500, -32603, "could not take up"},
		"nil pointer":   {func(backend.Session) error { return (*backend.Error)(nil) }, 500, -32603, "could not take up"},
		"panic":         {func(backend.Session) error { panic("private") }, 500, -32603, "could not take up"},
		"Goexit":        {func(backend.Session) error { runtime.Goexit(); return nil }, 500, -32603, "could not take up"},
	} {
		t.Run(name, func(t *testing.T) {
			withKeepers(t, nil, func(t *testing.T, c *cluster, _, b *notingKeeper) {
				in := c.a.client.Session(revPlain).At(c.b.url)
				b.onAttach(test.attach)
				refusedWith(t, in.Post(rpc("ping", "")), test.status, test.code, "1", test.cause)
				refusedWith(t, c.b.client.Post(mcptest.Initialize(revPlain)), test.status, test.code, "0", test.cause)
				refusedWith(t, c.b.client.Get(), test.status, test.code, "", test.cause)
				assert.Equal(t, []string{in.SessionID()}, sessionsInStore(t, c))
				assert.Empty(t, b.news())

				b.onAttach(nil)
				stillServes(t, in)
				assert.Equal(t, []string{"Attach"}, b.news())
			})
		})
	}
}

func TestAChangeDuringAttachIsSyncedAfterIt(t *testing.T) {
	withKeepers(t, nil, func(t *testing.T, c *cluster, _, b *notingKeeper) {
		in, proceed := c.a.client.Session(revPlain), make(chan struct{})
		b.onAttach(func(backend.Session) error {
			<-proceed
			return nil
		})
		await := inBackground(t, in.At(c.b.url), rpc("ping", ""))
		synctest.Wait()
		require.Nil(t, in.Post(rpc("logging/setLevel", `{"level":"error"}`)).Reply().Error)
		assert.Empty(t, b.news())
		assert.Empty(t, c.script.requests("ping"))

		close(proceed)
		assert.Nil(t, await().Reply().Error)
		assert.Equal(t, []string{"Attach", "Sync"}, b.news())
	})
}

func TestAttachMayEndItsSession(t *testing.T) {
	withKeepers(t, nil, func(t *testing.T, c *cluster, _, b *notingKeeper) {
		in := c.a.client.Session(revPlain).At(c.b.url)
		b.onAttach(func(s backend.Session) error { return s.Terminate(t.Context()) })
		refusedWith(t, in.Post(rpc("ping", "")), 503, -32603, "1", "just ended")
		assert.Equal(t, []string{"Attach", "Detach"}, b.news())
		refusedAsUnknown(t, in.Post(rpc("ping", "")))
	})
}

func TestASyncOrDetachThatBlowsUpHarmsNothing(t *testing.T) {
	for name, blowUp := range map[string]func(){"panic": func() { panic("no") }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			withKeepers(t, blowUp, func(t *testing.T, c *cluster, _, _ *notingKeeper) {
				in := c.a.client.Session(revPlain)
				stillServes(t, in)
				synctest.Wait()
				c.a.store.deaf.Store(true) // so that the DELETE itself detaches
				assert.Equal(t, 204, in.Do(http.MethodDelete, "").StatusCode)
				assert.Len(t, c.fired("SessionEnded"), 1)
				assert.Contains(t, c.logs(), "in=Sync")
				assert.Contains(t, c.logs(), "in=Detach")
			})
		})
	}
}

func TestAReplicaLetsGoOfASessionThatHasMoved(t *testing.T) {
	withKeepers(t, nil, func(t *testing.T, c *cluster, a, b *notingKeeper) {
		in := c.a.client.Session(revPlain)
		old := sessionOn(t, c, in)
		time.Sleep(11 * time.Minute)
		assert.Len(t, a.kept(), 1, "it is the one to send what NotifyOnce is given")

		in.At(c.b.url).Get().Cut()
		time.Sleep(11 * time.Minute)
		assert.Empty(t, a.kept())
		assert.Len(t, b.kept(), 1)
		assert.Empty(t, c.fired("SessionEnded"))
		_, err := old.Call(t.Context(), "ping", nil)
		assert.ErrorIs(t, err, backend.ErrClosed)
		nothingMoreCame(t, c, in, in.At(c.b.url).Get())

		back := sessionOn(t, c, in)
		assert.NotSame(t, old, back)
		assert.True(t, a.kept()[back].Initialized)
	})
}

func TestAReplicaKeepsAMovedSessionWhileItRunsACall(t *testing.T) {
	withKeepers(t, nil, func(t *testing.T, c *cluster, _, b *notingKeeper) {
		in := c.a.client.Session(revPlain)
		hangUp := postAndHangUp(t, in.At(c.b.url), rpc("hold", ""))
		held := c.script.held(t)
		hangUp()
		time.Sleep(11 * time.Minute)
		assert.Len(t, b.kept(), 1)
		assert.NoError(t, held.ctx.Err())

		held.release()
		time.Sleep(time.Minute)
		assert.Empty(t, b.kept())
	})
}
