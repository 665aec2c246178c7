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
