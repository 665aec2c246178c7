//go:build chaos && unix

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

const (
	promised = 15 * time.Second
	// pastConfirmation is longer than a writer waits before it asks whether its response is still stored.
	pastConfirmation = 7 * time.Second
)

func TestALostCallThatNoReplicaRemembersIsFailedOnResumption(t *testing.T) {
	t.Parallel()
	r := newRollback(t)
	session := r.client.Session(revision)
	r.server.Save()
	stream := session.Post(mcptest.Request(`"the call"`, "wait", "{}"))
	require.Equal(t, "started", stream.Message().Method)
	stream.Cut()
	r.finish <- struct{}{}
	time.Sleep(pastConfirmation)
	r.server.Restart()

	for _, when := range []string{"while its writer could still come", "after that"} {
		began := time.Now()
		resumed := session.Resume(stream.LastID)
		require.Equal(t, http.StatusOK, resumed.StatusCode, when)
		failure := resumed.Event()
		assert.Regexp(t, `"id":"the call","error".*has lost the call`, failure.Data, when)
		assert.NotContains(t, resumed.Text(), "data:", when)
		assert.Less(t, time.Since(began), promised, when)
		assert.Equal(t, http.StatusNoContent, session.Resume(failure.ID).StatusCode, when)
	}
	assert.EqualValues(t, 2, r.losses.Load())

	refused := session.Resume(session.SessionID() + "~0123456789abcdef_1") // a name without ids
	assert.Equal(t, http.StatusBadRequest, refused.StatusCode)
	assert.Contains(t, refused.Text(), "failed over: its events are lost")
}

func TestTheReaderFailsACallThatRedisAndItsReplicaHaveLost(t *testing.T) {
	t.Parallel()
	r := newRollback(t)
	session, stream := r.client.GetFirst()
	r.server.Save()
	// These leases stand for a replica that takes two calls, answers one, and dies.
	listening := store.StreamID{Session: session.SessionID()}
	for _, id := range []string{"1", "2"} {
		require.NoError(t, errorOf(r.Open(t.Context(), listening, store.Lease{ID: id, TTL: 6 * time.Second, Note: []byte(id)})))
	}
	r.append(listening, store.Batch{Lease: "1", Final: true, Events: events(`{"jsonrpc":"2.0","id":1,"result":{}}`)})
	require.NotNil(t, stream.Reply().Result)
	r.server.Restart()

	began := time.Now()
	assert.Contains(t, nextMessage(stream).Data, `"id":2,"error"`)
	assert.Less(t, time.Since(began), promised)
	r.send(session, "next")
	assert.Equal(t, "next", nextMessage(stream).Data)
}

func TestAnAbsentHTTPSSEClientHearsOfAResponseThatIsLostLate(t *testing.T) {
	t.Parallel()
	r := newRollback(t)
	session, stream := r.client.GetFirst()
	stream.Cut()
	require.Eventually(t, func() bool {
		return !r.admin.HExists(t.Context(), "mcpsse:{"+session.SessionID()+"}", "holder").Val()
	}, mcptest.Patience, tick)
	r.server.Save()
	session.Post(mcptest.Request("1", "ping", "{}"))
	time.Sleep(pastConfirmation)
	r.server.Restart()

	began := time.Now()
	assert.Regexp(t, `"id":1,"error".*lost its response`, nextMessage(session.Resume(session.SessionID()+"_0")).Data)
	assert.Less(t, time.Since(began), promised)
}
