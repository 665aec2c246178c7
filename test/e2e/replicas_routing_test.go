package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func TestARunningCallIsResumedOnOneReplicaAfterAnother(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	for _, s := range f.openAll() {
		c := s.begin(0)
		for round := range 20 {
			c.advance(5)
			c.read(1 + round%5) // the rest is in flight, or yet to be stored, when the connection goes
			c.resume((round+1)%3, c.stream.LastID)
		}
		c.finish()
		if s.stream == nil {
			assert.Equal(t, http.StatusNoContent, f.next(s.Client).Resume(c.stream.LastID).StatusCode)
		}
	}
}

func TestAnAnswerReachesTheReplicaThatAsked(t *testing.T) {
	t.Parallel()
	for _, s := range newFleet(t).openAll() {
		for i := range 3 {
			s.ask(i).answer((i + 1) % 3)
		}
	}
}

func TestACancellationReachesTheReplicaThatRunsTheCall(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	for _, s := range f.openAll() {
		c := s.begin(0)
		c.resume(1, c.stream.LastID)
		s.accept(f.at(2, s.Client), mcptest.Notification("notifications/cancelled", `{"requestId":`+c.id+`}`))
		assert.Equal(t, "cancelled", c.outcome())
		if s.stream == nil {
			assert.NotContains(t, c.stream.Text(), `"id"`, "a cancelled call's stream ends without a response")
		}
		s.requireAlive()
	}
}

func TestDeleteEndsTheCallsAndStreamsOfOtherReplicas(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	for _, s := range f.openAll() {
		listening := s.listen(1)
		c := s.begin(0)
		require.Equal(t, http.StatusNoContent, f.at(2, s.Client).Do(http.MethodDelete, "").StatusCode)
		assert.Equal(t, "cancelled", c.outcome())
		listening.Text()
		if s.stream == nil {
			assert.NotNil(t, c.stream.Reply().Error)
		}
		s.requireGone()
		assert.Empty(t, f.redis.Client(t).Keys(t.Context(), "*"+s.SessionID()+"*").Val())
	}
}

func TestSendReachesAStreamOnAnyReplicaFromAnyOther(t *testing.T) {
	t.Parallel()
	for _, s := range newFleet(t).openAll() {
		stream := s.listen(0)
		for n := range 6 {
			s.send(n)
			requireNote(t, stream, n)
		}
	}
}

func TestABroadcastReachesEveryStreamOfEveryReplicaOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	var streams []*mcptest.Response
	for i := range f.replicas {
		for _, s := range f.openAll() {
			streams = append(streams, s.listen(i))
		}
		streams = append(streams, f.listenStateless(i))
	}
	away := f.open("2025-11-25")
	for n := range 4 {
		f.broadcast(n)
		for _, stream := range streams {
			requireBroadcast(t, stream, n)
		}
	}
	late := away.listen(0)
	for n := range 4 {
		requireBroadcast(t, late, n)
	}
}

func TestANewerGETReplacesOneOnAnotherReplica(t *testing.T) {
	t.Parallel()
	for _, s := range newFleet(t).openAll() {
		older := s.listen(0)
		for n := 1; n <= 6; n++ {
			newer := s.listen(n % 3)
			s.send(n)
			requireNote(t, newer, n)
			assert.NotContains(t, older.Text(), "notifications/note")
			older = newer
		}
	}
}
