package redisstore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

// signalBound is the promise of store.Page.Signalled.
const signalBound = 5 * time.Second

// holding is a subscribed store that holds the listening stream of a new session.
type holding struct {
	inbox
	store  *redisstore.Store
	cursor store.Cursor
}

func hold(t *testing.T, s *redisstore.Store) holding {
	session := newSession(time.Hour)
	require.NoError(t, s.Create(t.Context(), session, roomy))
	held, err := s.Claim(t.Context(), store.StreamID{Session: session.ID}, store.Claim{TTL: time.Hour})
	require.NoError(t, err)
	h := holding{subscribe(t, s), s, held.Cursor}
	h.awaitSignalled()
	return h
}

func (h holding) isSignalled() bool {
	page, err := h.store.Since(h.t.Context(), h.cursor)
	return err == nil && page.Signalled
}

func (h holding) awaitSignalled() {
	h.t.Helper()
	require.Eventually(h.t, h.isSignalled, mcptest.Patience, 50*time.Millisecond)
}

func (h holding) expectInTime(kind store.SignalKind, since time.Time) {
	h.t.Helper()
	h.next(kind)
	h.t.Logf("signalled after %v", time.Since(since))
	assert.Less(h.t, time.Since(since), signalBound)
}

func TestAnAppendWhoseReplyNeverComesWakesAHolderOnTheSameReplica(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	link, client := newLink(t, s.server.Addr)
	h := hold(t, open(t, client, redisstore.Options{}))
	s.append(store.StreamID{Session: s.create(time.Hour).ID}, store.Batch{Events: events("loads the script")})

	link.deafAfter.Store(new(once))
	began := time.Now()
	require.Error(t, errorOf(h.store.Append(t.Context(), h.cursor.Stream, store.Batch{Events: events(once)})))
	h.expectInTime(store.StreamChanged, began)
	assert.Equal(t, []string{once}, s.read(h.cursor.Stream))
}

func TestAPrimaryThatIsDemotedUnderItsSubscriberGivesMissed(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	h := hold(t, s.Store)
	// It keeps its connections and answers pings, but cannot reach its new primary.
	other := redistest.Start(t)
	other.Kill()
	require.NoError(t, s.admin.Do(t.Context(), "REPLICAOF", "127.0.0.1", other.Addr[len("127.0.0.1:"):]).Err())
	h.expectInTime(store.Missed, time.Now())
}
