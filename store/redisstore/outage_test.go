package redisstore_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

type operations map[string]func(context.Context) error

func errorOf[T any](_ T, err error) error { return err }

// onSession is every method that names an existing session.
func onSession(s store.Store, id string) operations {
	stream := store.StreamID{Session: id}
	cursor := store.Cursor{Stream: stream}
	return operations{
		"Load":  func(ctx context.Context) error { return errorOf(s.Load(ctx, id)) },
		"Touch": func(ctx context.Context) error { return errorOf(s.Touch(ctx, id, "")) },
		"Update": func(ctx context.Context) error {
			return s.Update(ctx, store.Session{ID: id, TTL: time.Hour, Version: 1})
		},
		"Delete": func(ctx context.Context) error { return errorOf(s.Delete(ctx, id)) },
		"Open": func(ctx context.Context) error {
			return errorOf(s.Open(ctx, stream, store.Lease{ID: "a", TTL: time.Hour}))
		},
		"Append": func(ctx context.Context) error {
			return errorOf(s.Append(ctx, stream, store.Batch{Events: events("a")}))
		},
		"Claim":   func(ctx context.Context) error { return errorOf(s.Claim(ctx, stream, store.Claim{})) },
		"Since":   func(ctx context.Context) error { return errorOf(s.Since(ctx, cursor)) },
		"Release": func(ctx context.Context) error { return s.Release(ctx, cursor) },
	}
}

// onAll is the other methods.
func onAll(s store.Store) operations {
	return operations{
		"Create":        func(ctx context.Context) error { return s.Create(ctx, newSession(time.Hour), roomy) },
		"DeleteExpired": func(ctx context.Context) error { return errorOf(s.DeleteExpired(ctx)) },
		"AppendAll":     func(ctx context.Context) error { return s.AppendAll(ctx, nil, everyone) },
		"Publish":       func(ctx context.Context) error { return s.Publish(ctx, nil) },
		"Subscribe":     func(ctx context.Context) error { return errorOf(s.Subscribe(ctx, func(store.Signal) {})) },
	}
}

func TestErrorsInAnOutageComeInTimeAndAreNeverNotFound(t *testing.T) {
	t.Parallel()
	for name, cause := range map[string]func(*scene){
		"down":   func(s *scene) { s.server.Kill() },
		"silent": func(s *scene) { require.NoError(s.t, s.admin.ClientPause(s.t.Context(), time.Hour).Err()) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			session := s.create(time.Hour)
			// Left to itself, this client would wait and try for ever.
			client := redis.NewClient(&redis.Options{Addr: s.server.Addr, ReadTimeout: -1, MaxRetries: roomy})
			t.Cleanup(func() { _ = client.Close() })
			var hasty *redisstore.Store
			require.Eventually(t, func() bool {
				hasty, _ = redisstore.New(t.Context(), client, redisstore.Options{Timeout: 100 * time.Millisecond})
				return hasty != nil
			}, mcptest.Patience, tick)
			cause(s)

			all := onSession(hasty, session.ID)
			maps.Copy(all, onAll(hasty))
			var group sync.WaitGroup
			for name, operation := range all {
				group.Go(func() {
					began := time.Now()
					err := operation(t.Context())
					assert.Less(t, time.Since(began), 2500*time.Millisecond, "%s: the default is 3 s", name)
					if assert.Error(t, err, name) {
						assert.NotErrorIs(t, err, store.ErrNotFound, name)
						assert.NotContains(t, err.Error(), session.ID, name)
					}
				})
			}
			group.Wait()
		})
	}
}

func TestARefusalThatQuotesTheKeyLosesTheSessionID(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	session := s.create(time.Hour)
	// Only some versions quote the key when an ACL forbids it, so a hook stands in for them.
	client := s.server.Client(t)
	client.AddHook(&quoting{})
	quoted := open(t, client, patient)
	require.NoError(t, s.admin.Do(t.Context(), "ACL", "SETUSER", "default", "resetkeys").Err())

	_, err := quoted.Load(t.Context(), session.ID)
	require.ErrorContains(t, err, "NOPERM")
	assert.ErrorContains(t, err, "mcpsse:{...}")
	assert.NotContains(t, err.Error(), session.ID)
}

type quoting struct{ meter }

func (*quoting) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		for _, cmd := range cmds {
			if redis.HasErrorPrefix(cmd.Err(), "NOPERM") {
				cmd.SetErr(fmt.Errorf("%w: %s", cmd.Err(), cmd.Args()[3]))
			}
		}
		return err
	}
}

func TestACancelledCallerChangesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	session := s.create(time.Hour)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	before := s.snapshot("*")
	for _, name := range []string{"Touch", "Update", "Delete", "Open", "Append"} {
		assert.ErrorIs(t, onSession(s, session.ID)[name](ctx), context.Canceled, name)
	}
	assert.Equal(t, before, s.snapshot("*"))
}

func TestAKilledSubscriptionGivesMissedAndLosesNoPublish(t *testing.T) {
	t.Parallel()
	const count = 250 // more than one read returns
	s := newScene(t)
	in := subscribe(t, s)
	missed := subscribe(t, s)
	// With no room for another client, the subscribers stay cut off while the store's one connection publishes.
	publisher := open(t, s.admin, patient)
	s.configure("maxclients", "1")
	require.EqualValues(t, 2, s.admin.ClientKillByFilter(t.Context(), "TYPE", "pubsub").Val())
	for i := range count {
		require.NoError(t, publisher.Publish(t.Context(), []byte(strconv.Itoa(i))))
	}
	s.configure("maxclients", "100")

	missed.next(store.Missed)
	require.NoError(t, publisher.Publish(t.Context(), []byte(strconv.Itoa(count))))
	for i := range count + 1 {
		require.Equal(t, strconv.Itoa(i), string(in.next(store.Published).Data))
	}
}

func TestTheStoreGoesOnAfterScriptFlushAndARestart(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	in := subscribe(t, s)
	session := s.create(time.Hour)
	stream := s.call(session, "a")
	s.append(stream, store.Batch{Lease: "call", Serial: 1, Events: events("first")})

	require.NoError(t, s.admin.ScriptFlush(t.Context()).Err())
	s.append(stream, store.Batch{Lease: "call", Serial: 2, Events: events("flushed")})

	s.server.Stop()
	s.server.Restart()
	in.next(store.Missed)
	require.Eventually(t, func() bool { return errorOf(s.Load(t.Context(), session.ID)) == nil }, mcptest.Patience, tick)
	s.append(stream, store.Batch{Lease: "call", Serial: 3, Events: events("restarted")})
	assert.Equal(t, []string{"first", "flushed", "restarted"}, s.read(stream))
	require.NoError(t, s.Publish(t.Context(), []byte("back")))
	assert.Equal(t, "back", string(in.next(store.Published).Data))
}

func TestAServerThatHasLostItsDataStartsAfresh(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	session := s.create(time.Hour)
	require.NoError(t, s.admin.FlushAll(t.Context()).Err())

	for name, operation := range onSession(s, session.ID) {
		assert.ErrorIs(t, operation(t.Context()), store.ErrNotFound, name)
	}
	assert.Empty(t, s.keys("*"))
	s.create(time.Hour)
	assert.Equal(t, "1", s.admin.Get(t.Context(), "mcpsse:{shared}").Val())
}

func TestAFullServerRefusesWhatIsNewAndLetsRunningCallsFinish(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	session := s.create(time.Hour)
	stream := s.call(session, "a")
	s.configure("maxmemory", "1")

	before := s.snapshot("*{session*")
	all := onSession(s, session.ID)
	maps.Copy(all, onAll(s))
	for _, name := range []string{"Create", "Update", "Open", "Append", "AppendAll", "Publish"} {
		assert.ErrorContains(t, all[name](t.Context()), "OOM", name)
	}
	assert.Equal(t, before, s.snapshot("*{session*"))

	s.append(stream, store.Batch{Lease: "call", Serial: 1, Events: events("progress")})
	s.append(stream, store.Batch{Lease: "call", Serial: 2, Events: events("result"), Final: true})
	assert.Equal(t, []string{"progress", "result"}, s.read(stream))
}

func TestAFullServerServesItsSessionsAndDeletesThem(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	client, _ := s.serve()
	session := client.Session(revision)
	s.configure("maxmemory", "1")

	assert.Equal(t, http.StatusServiceUnavailable, client.Post(mcptest.Initialize(revision)).StatusCode)
	assert.Nil(t, session.Post(mcptest.Request("1", "count", `{"to":2}`)).Reply().Error)
	assert.Equal(t, http.StatusNoContent, session.Do(http.MethodDelete, "").StatusCode)
	assert.Equal(t, []string{"mcpsse:{shared}"}, s.keys("*"))
}

func TestAFullServerIsStillSwept(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	dead, live := s.create(time.Millisecond), s.create(time.Hour)
	const index = "mcpsse:{shared}:sessions"
	require.NoError(t, s.admin.ZAdd(t.Context(), index, redis.Z{Member: live.ID}).Err()) // due, as one in use comes to be
	s.configure("maxmemory", "1")

	assert.Equal(t, []store.Session{dead}, s.awaitSweep())
	assert.Empty(t, s.keys("*"+dead.ID+"*"))
	assert.Positive(t, s.admin.ZScore(t.Context(), index, live.ID).Val(), "it would hold up the sweep")
}
