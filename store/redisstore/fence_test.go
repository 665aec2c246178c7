package redisstore_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

func TestAPrimaryWhoseReplicaWasPromotedTakesNoMoreWrites(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	s, err := redisstore.New(t.Context(), sentinel.Client(t), redisstore.Options{Timeout: time.Second})
	require.NoError(t, err)
	require.NoError(t, s.Create(t.Context(), store.Session{ID: "s", TTL: time.Hour}, 1))
	send := func() error {
		_, err := s.Append(t.Context(), store.StreamID{Session: "s"}, store.Batch{Events: [][]byte{[]byte("x")}})
		return err
	}
	require.NoError(t, send())

	// This is the first step of a failover, of which the client has yet to hear.
	old := sentinel.Primary().Client(t)
	require.NoError(t, sentinel.Replica().Client(t).Do(t.Context(), "REPLICAOF", "NO", "ONE").Err())
	require.Eventually(t, func() bool {
		return old.InfoMap(t.Context(), "replication").Item("Replication", "connected_slaves") == "0"
	}, mcptest.Patience, tick)
	require.ErrorContains(t, send(), "failover")
	assert.Equal(t, "1", old.HGet(t.Context(), "mcpsse:{s}", "last").Val())

	// No failover follows, so the primary has only lost a replica.
	require.Eventually(t, func() bool { return send() == nil }, mcptest.Patience, tick)
}

func TestAnIDFromALaterEraIsReportedAsALossAndNotRefused(t *testing.T) {
	t.Parallel()
	r := newRollback(t)
	session, _ := r.client.GetFirst()
	stream := session.Resume(fmt.Sprintf("%s_%d", session.SessionID(), time.Now().UnixMicro()))
	require.Equal(t, http.StatusOK, stream.StatusCode)
	assert.Contains(t, stream.Block().Comment, "lost")
	r.send(session, "later")
	assert.Equal(t, "later", nextMessage(stream).Data)
}

func TestAnIDFromALaterEraFindsAFinishedStreamLost(t *testing.T) {
	t.Parallel()
	s, err := redisstore.New(t.Context(), redistest.Start(t).Client(t), redisstore.Options{})
	require.NoError(t, err)
	require.NoError(t, s.Create(t.Context(), store.Session{ID: "s", TTL: time.Hour}, 1))
	stream := store.StreamID{Session: "s", Name: "call"}
	_, err = s.Open(t.Context(), stream, store.Lease{ID: "lease", TTL: time.Minute})
	require.NoError(t, err)
	_, err = s.Append(t.Context(), stream, store.Batch{Lease: "lease", Final: true, Events: [][]byte{[]byte("response")}})
	require.NoError(t, err)

	_, err = s.Claim(t.Context(), stream, store.Claim{Resume: true, After: uint64(time.Now().UnixMicro())})
	require.ErrorIs(t, err, store.ErrNoStream)
	_, err = s.Claim(t.Context(), stream, store.Claim{Resume: true, After: 2})
	require.ErrorIs(t, err, store.ErrAhead)
}

func TestAnIDFromALaterEraSkipsNoResponse(t *testing.T) {
	t.Parallel()
	s, err := redisstore.New(t.Context(), redistest.Start(t).Client(t), redisstore.Options{})
	require.NoError(t, err)
	require.NoError(t, s.Create(t.Context(), store.Session{ID: "s", TTL: time.Hour}, 1))
	stream := store.StreamID{Session: "s"}
	_, err = s.Open(t.Context(), stream, store.Lease{ID: "lease", TTL: time.Minute})
	require.NoError(t, err)
	_, err = s.Append(t.Context(), stream, store.Batch{Lease: "lease", Final: true, Events: [][]byte{[]byte("response")}})
	require.NoError(t, err)

	after := uint64(time.Now().UnixMicro())
	for range 2 { // to resume again adds no copy
		hold, err := s.Claim(t.Context(), stream, store.Claim{Resume: true, After: after})
		require.NoError(t, err)
		page, err := s.Since(t.Context(), hold.Cursor)
		require.NoError(t, err)
		assert.True(t, page.RolledBack)
		assert.Zero(t, page.Kept)
		require.Len(t, page.Events, 1)
		assert.Equal(t, "response", string(page.Events[0].Data))
		assert.Greater(t, page.Events[0].Seq, after)
	}
}
