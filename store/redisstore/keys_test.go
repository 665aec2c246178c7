package redisstore_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
)

// stored is a key's serialized value and the time at which it expires.
type stored struct {
	value   string
	expires time.Duration
}

func (s *scene) snapshot(pattern string) map[string]stored {
	s.t.Helper()
	all := map[string]stored{}
	for _, key := range s.keys(pattern) {
		all[key] = stored{s.admin.Dump(s.t.Context(), key).Val(), s.admin.PExpireTime(s.t.Context(), key).Val()}
	}
	return all
}

func (s *scene) awaitSweep() []store.Session {
	s.t.Helper()
	for deadline := time.Now().Add(mcptest.Patience); time.Now().Before(deadline); time.Sleep(tick) {
		expired, err := s.DeleteExpired(s.t.Context())
		require.NoError(s.t, err)
		if len(expired) > 0 {
			return expired
		}
	}
	return nil
}

// fill gives a session every sort of key, and checks after each step that all keys expire.
func (s *scene) fill(id string) {
	s.t.Helper()
	check := func() {
		for key, value := range s.snapshot("*") {
			require.Positive(s.t, value.expires, key)
		}
	}
	check()
	for _, name := range []string{"", "a"} {
		stream := s.call(store.Session{ID: id}, name)
		for _, step := range []func() error{
			func() error { return errorOf(s.Claim(s.t.Context(), stream, store.Claim{Prime: true})) },
			func() error { return errorOf(s.Open(s.t.Context(), stream, store.Lease{ID: "other", TTL: time.Hour})) },
			func() error {
				return errorOf(s.Append(s.t.Context(), stream, store.Batch{Lease: "call", Final: true, Events: events("result")}))
			},
			func() error { return s.AppendAll(s.t.Context(), []byte("news"), everyone) },
			func() error { return s.Publish(s.t.Context(), []byte("news")) },
		} {
			check()
			require.NoError(s.t, step())
		}
	}
	check()
	var suffixes []string
	for _, key := range s.keys("*" + id + "*") {
		suffixes = append(suffixes, key[len("mcpsse:{"+id+"}"):])
	}
	require.ElementsMatch(s.t, []string{"", ":e", ":f", ":l", ":names", ":tokens", ":s:a", ":s:a:e", ":s:a:f", ":s:a:l"}, suffixes)
}

func (s *scene) requireGone(id string) {
	s.t.Helper()
	require.Empty(s.t, s.keys("*"+id+"*"))
	require.Empty(s.t, s.keys("*:sessions"), "the index")
}

func TestEveryKeyExpiresAndDELETELeavesNone(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	client, _ := s.serve()
	session := client.Session(revision)
	s.fill(session.SessionID())

	require.Equal(t, http.StatusNoContent, session.Do(http.MethodDelete, "").StatusCode)
	s.requireGone(session.SessionID())
}

func TestAnExpiredSessionLeavesNoKey(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	session := s.create(time.Hour)
	s.fill(session.ID)
	session.TTL = time.Millisecond
	require.NoError(t, s.Update(t.Context(), session))

	require.Len(t, s.awaitSweep(), 1)
	s.requireGone(session.ID)
}

func TestTheKeysOfASessionLastAsLongAsItDoes(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	session := s.create(time.Hour)
	s.fill(session.ID)
	session.TTL = 24 * time.Hour
	require.NoError(t, s.Update(t.Context(), session))

	for _, suffix := range []string{"", ":e", ":f", ":l", ":names"} {
		assert.Greater(t, s.admin.PTTL(t.Context(), "mcpsse:{"+session.ID+"}"+suffix).Val(), session.TTL, suffix)
	}
}

func TestTheSweepFreesThePlaceOfASessionThatRedisHasExpired(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	session := s.create(time.Millisecond)
	require.NoError(t, s.admin.Del(t.Context(), "mcpsse:{"+session.ID+"}").Err())

	require.Eventually(t, func() bool {
		return errorOf(s.DeleteExpired(t.Context())) == nil && s.Create(t.Context(), newSession(time.Hour), 1) == nil
	}, mcptest.Patience, tick)
}
