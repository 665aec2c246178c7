package redisstore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store"
)

// The tests here lose the reply to a write, which makes go-redis send it again.

// once is data that occurs in no script and no id.
const once = "just once!"

func TestARetriedAppendAddsNoDuplicate(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	lossy, proxy := s.behindProxy()
	for name, batch := range map[string]store.Batch{
		"plain":            {},
		"with a serial":    {Lease: "call", Serial: 1},
		"without a serial": {Lease: "call"},
	} {
		t.Run(name, func(t *testing.T) {
			stream := s.call(s.create(time.Hour), "")
			batch.Events = events(once)
			proxy.losing(t, once, nil, func() {
				_, err := lossy.Append(t.Context(), stream, batch)
				require.NoError(t, err)
			})
			assert.Equal(t, []string{once}, s.read(stream))
		})
	}
}

func TestARetriedFinalAppendCountsOnceAndWakesAHolderOnTheSameReplica(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	lossy, proxy := s.behindProxy()
	stream := s.call(s.create(time.Hour), "a")
	_, err := lossy.Claim(t.Context(), stream, store.Claim{})
	require.NoError(t, err)
	in := subscribe(t, lossy)

	proxy.losing(t, once, nil, func() {
		_, err := lossy.Append(t.Context(), stream, store.Batch{Lease: "call", Final: true, Events: events(once)})
		require.ErrorIs(t, err, store.ErrSettled)
	})
	assert.Equal(t, stream, in.next(store.StreamChanged).Stream)
	assert.Equal(t, []string{once}, s.read(stream))
}

func TestARetriedAppendAllReachesEachSessionOnce(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	lossy, proxy := s.behindProxy()
	sessions := []store.Session{s.create(time.Hour), s.create(time.Hour), s.create(time.Hour)}

	proxy.losing(t, once, nil, func() { require.NoError(t, lossy.AppendAll(t.Context(), []byte(once), everyone)) })
	for _, session := range sessions {
		assert.Equal(t, []string{once}, s.read(store.StreamID{Session: session.ID}))
	}
}

func TestARetriedPublishArrivesOnce(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	lossy, proxy := s.behindProxy()
	in := subscribe(t, s)

	proxy.losing(t, once, nil, func() { require.NoError(t, lossy.Publish(t.Context(), []byte(once))) })
	require.NoError(t, lossy.Publish(t.Context(), []byte("next")))
	assert.Equal(t, once, string(in.next(store.Published).Data))
	assert.Equal(t, "next", string(in.next(store.Published).Data))
}

func TestARetriedUpdateIsNoConflictEvenAfterALaterOne(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	lossy, proxy := s.behindProxy()
	first := s.create(time.Hour)
	second := first
	first.Data, second.Data, second.Version = []byte(once), []byte("later"), 2

	later := func() { assert.NoError(t, s.Update(t.Context(), second)) }
	proxy.losing(t, once, later, func() { require.NoError(t, lossy.Update(t.Context(), first)) })
	stored, err := s.Load(t.Context(), first.ID)
	require.NoError(t, err)
	second.Version++
	assert.Equal(t, second, stored)
}

func TestARetriedCreateTakesOnePlace(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	lossy, proxy := s.behindProxy()
	session := newSession(time.Hour)

	proxy.losing(t, session.ID, nil, func() { require.NoError(t, lossy.Create(t.Context(), session, 1)) })
	require.NoError(t, lossy.Create(t.Context(), newSession(time.Hour), 2))
}

func TestARetriedDeleteFindsNothingAndLeavesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	lossy, proxy := s.behindProxy()
	session := s.create(time.Hour)

	proxy.losing(t, session.ID, nil, func() {
		_, err := lossy.Delete(t.Context(), session.ID)
		require.ErrorIs(t, err, store.ErrNotFound)
	})
	assert.Equal(t, []string{"mcpsse:{shared}"}, s.keys("*"))
}
