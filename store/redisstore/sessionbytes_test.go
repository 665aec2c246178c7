package redisstore_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

// A session of this size holds nine events of size tenth, and evicts down to eight.
const (
	sessionBound = 1000 << 10
	tenth        = sessionBound / 10
)

// boundedSession is one session in a store whose MaxSessionBytes is sessionBound.
type boundedSession struct {
	store.Store
	t  *testing.T
	id string
}

// inBothStores holds the memory store to the same rules. They are no part of
// storetest, because other stores need not have the option.
func inBothStores(t *testing.T, test func(t *testing.T, s boundedSession)) {
	t.Parallel()
	memory, err := store.NewMemory(store.MemoryOptions{MaxSessionBytes: sessionBound})
	require.NoError(t, err)
	onRedis := open(t, newScene(t).admin, redisstore.Options{MaxSessionBytes: sessionBound, Timeout: mcptest.Patience})
	for name, s := range map[string]store.Store{"memory": memory, "redis": onRedis} {
		t.Run(name, func(t *testing.T) { test(t, newBoundedSession(t, s)) })
	}
}

func newBoundedSession(t *testing.T, s store.Store) boundedSession {
	session := newSession(time.Hour)
	require.NoError(t, s.Create(t.Context(), session, roomy))
	return boundedSession{s, t, session.ID}
}

func (s boundedSession) call(name string) store.StreamID {
	stream := store.StreamID{Session: s.id, Name: name}
	require.NoError(s.t, errorOf(s.Open(s.t.Context(), stream, store.Lease{ID: "call", TTL: time.Hour})))
	return stream
}

func (s boundedSession) notify(stream store.StreamID, count int) store.StreamID {
	for range count {
		require.NoError(s.t, errorOf(s.Append(s.t.Context(), stream, store.Batch{Lease: "call", Events: [][]byte{make([]byte, tenth)}})))
	}
	return stream
}

func (s boundedSession) respond(stream store.StreamID, size int) store.StreamID {
	require.NoError(s.t, errorOf(s.Append(s.t.Context(), stream, store.Batch{Lease: "call", Final: true, Events: [][]byte{make([]byte, size)}})))
	return stream
}

func (s boundedSession) hold(stream store.StreamID, ttl time.Duration) store.Cursor {
	hold, err := s.Claim(s.t.Context(), stream, store.Claim{Resume: true, TTL: ttl})
	require.NoError(s.t, err)
	return hold.Cursor
}

// drain reads to the end, and returns the numbers of the events that it got.
func (s boundedSession) drain(cursor store.Cursor) (seqs []uint64) {
	for more := true; more; {
		page, err := s.Since(s.t.Context(), cursor)
		require.NoError(s.t, err)
		for _, event := range page.Events {
			seqs = append(seqs, event.Seq)
		}
		cursor.Seq, more = page.Next, page.More
	}
	return seqs
}

func (s boundedSession) kept(stream store.StreamID) []uint64 {
	return s.drain(s.hold(stream, time.Hour))
}

func (s boundedSession) assertDropped(stream store.StreamID) {
	s.t.Helper()
	assert.ErrorIs(s.t, errorOf(s.Claim(s.t.Context(), stream, store.Claim{})), store.ErrNoStream, stream.Name)
}

func TestAFullSessionLosesDeliveredEventsFirst(t *testing.T) {
	inBothStores(t, func(t *testing.T, s boundedSession) {
		waiting := s.notify(s.call("waiting"), 4)
		delivered := s.respond(s.notify(s.call("delivered"), 1), tenth)
		require.Len(t, s.kept(delivered), 2)
		newest := s.notify(s.call("newest"), 4)

		s.assertDropped(delivered)
		assert.Len(t, s.kept(waiting), 4)
		assert.Len(t, s.kept(newest), 4)
	})
}

func TestAFullSessionLosesItsOldestMessagesBeforeAnyResponse(t *testing.T) {
	inBothStores(t, func(t *testing.T, s boundedSession) {
		response := s.respond(s.call("response"), tenth)
		newer, older := s.call("a"), s.call("")
		s.notify(older, 4)
		s.notify(newer, 5)

		assert.Equal(t, []uint64{3, 4}, s.kept(older))
		assert.Len(t, s.kept(newer), 5)
		assert.Len(t, s.kept(response), 1)
	})
}

func TestAFullSessionDropsItsOldestAbandonedCallsAndNoOtherSessions(t *testing.T) {
	inBothStores(t, func(t *testing.T, s boundedSession) {
		other := newBoundedSession(t, s.Store)
		untouched := other.respond(other.call("0"), tenth)
		var streams []store.StreamID
		for i := range 20 {
			streams = append(streams, s.respond(s.call(strconv.Itoa(i)), tenth))
		}
		for _, stream := range streams[:12] {
			s.assertDropped(stream)
		}
		for _, stream := range streams[12:] {
			assert.Len(t, s.kept(stream), 1)
		}
		assert.Len(t, other.kept(untouched), 1)
	})
}

func TestReadersGetEverythingAndThenTheSessionIsBackWithinItsBound(t *testing.T) {
	inBothStores(t, func(t *testing.T, s boundedSession) {
		var cursors []store.Cursor
		for i, ttl := range []time.Duration{time.Hour, 0, time.Hour, 0} { // a reader that is no client has no TTL
			stream := s.call(strconv.Itoa(i))
			cursors = append(cursors, s.hold(stream, ttl))
			s.respond(s.notify(stream, 1), 5*tenth)
		}
		for _, cursor := range cursors {
			assert.Equal(t, []uint64{1, 2}, s.drain(cursor))
		}
		for _, cursor := range cursors[:3] {
			s.assertDropped(cursor.Stream)
		}
		assert.Len(t, s.kept(cursors[3].Stream), 2)
	})
}

func TestAReaderThatLeavesAFullSessionFindsAGap(t *testing.T) {
	inBothStores(t, func(t *testing.T, s boundedSession) {
		cursor := s.hold(s.call("a"), time.Hour)
		s.notify(cursor.Stream, 12)
		require.NoError(t, s.Release(t.Context(), cursor))

		assert.Equal(t, []uint64{5, 6, 7, 8, 9, 10, 11, 12}, s.kept(cursor.Stream))
	})
}

func TestTheNewestEventStaysThoughItIsLargerThanItsSession(t *testing.T) {
	inBothStores(t, func(t *testing.T, s boundedSession) {
		older := s.respond(s.call("older"), tenth)
		newest := s.respond(s.call("newest"), 2*sessionBound)
		s.call("later")

		s.assertDropped(older)
		assert.Len(t, s.kept(newest), 1)
	})
}

func TestBroadcastsAndEmptyStreamsCountAgainstTheSession(t *testing.T) {
	inBothStores(t, func(t *testing.T, s boundedSession) {
		for range 10 {
			require.NoError(t, s.AppendAll(t.Context(), make([]byte, tenth), everyone))
		}
		first := s.respond(s.call("first"), 0)
		require.Len(t, s.kept(first), 1)
		for i := range 2 * tenth / 384 {
			s.call(strconv.Itoa(i))
		}
		s.assertDropped(first)
		assert.Less(t, len(s.kept(store.StreamID{Session: s.id})), 8)
	})
}

// A lost reply makes a reader ask again from the same cursor.
func TestAPageCanBeReadAgainInAFullSession(t *testing.T) {
	t.Parallel()
	s := newBoundedSession(t, open(t, newScene(t).admin, redisstore.Options{MaxSessionBytes: sessionBound, Timeout: mcptest.Patience}))
	cursor := s.hold(s.call("a"), time.Hour)
	s.notify(cursor.Stream, 12)
	require.NoError(t, errorOf(s.Since(t.Context(), cursor)))
	s.notify(cursor.Stream, 1)

	assert.Len(t, s.drain(cursor), 13)
}

func TestExpiredStreamsDoNotCountAgainstTheSession(t *testing.T) {
	t.Parallel()
	scene := newScene(t)
	s := newBoundedSession(t, open(t, scene.admin, redisstore.Options{MaxSessionBytes: sessionBound, Retention: time.Millisecond, Timeout: mcptest.Patience}))
	listening := s.notify(s.call(""), 4)
	s.respond(s.call("expired"), 5*tenth)
	require.Eventually(t, func() bool {
		return len(scene.keys("*:s:expired*")) == 0
	}, mcptest.Patience, tick)

	assert.Len(t, s.kept(s.notify(listening, 4)), 8)
}
