//go:build chaos && unix

package redisstore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func TestALeaseThatComesBackGivesNoSecondResponse(t *testing.T) {
	t.Parallel()
	r := newRollback(t)
	session, stream := r.client.GetFirst()
	session.Post(mcptest.Request("1", "wait", "{}"))
	require.Equal(t, "started", stream.Message().Method)
	r.server.Save()
	r.finish <- struct{}{}
	require.NotNil(t, stream.Reply().Result)
	r.server.Restart()

	require.Eventually(t, func() bool {
		return r.admin.HGet(t.Context(), "mcpsse:{"+session.SessionID()+"}", "leases").Val() == "0"
	}, mcptest.Patience, 50*time.Millisecond)
	r.send(session, "next")
	assert.Equal(t, "next", nextMessage(stream).Data)
}

func TestACallThatASnapshotLacksIsAnsweredWithoutINFO(t *testing.T) {
	t.Parallel()
	r := newRollback(t)
	forbid := func() { require.NoError(t, r.admin.Do(t.Context(), "ACL", "SETUSER", "default", "-info").Err()) }
	forbid()
	session, stream := r.client.GetFirst()
	r.server.Save()
	session.Post(mcptest.Request("1", "wait", "{}"))
	r.finish <- struct{}{}
	require.NotNil(t, stream.Reply().Result)
	stream.Cut()
	r.server.Restart()
	forbid()

	require.Eventually(t, func() bool { return errorOf(r.Load(t.Context(), session.SessionID())) == nil }, mcptest.Patience, tick)
	// A writer that the restart has cut off from its acknowledgement still has the result.
	assert.Regexp(t, `"id":1,"(error|result)"`, nextMessage(session.Resume(session.SessionID()+"_0")).Data)
}
