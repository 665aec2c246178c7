package backendtest

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// Another replica serves a session with its capabilities, log level and subscriptions.
// It restores them from the session's state, or forwards the requests of a pinned session.
func checkChangeOfReplica(s *scene) {
	atHome := s.connect()
	away := atHome.At(s.startReplica().url)
	s.set(atHome, "logging/setLevel", `{"level":"error"}`)
	s.set(atHome, "resources/subscribe", resourceA)
	assert.Equal(s, []string{"error"}, s.logs(away, "{}"))

	stream := away.Get()
	s.call(away, "update", resourceA)
	assert.Equal(s, "test://a", s.nextUpdate(stream))

	r, question := s.ask(away, "elicitation/create")
	s.answer(atHome, question, `"result":{"action":"decline"}`)
	assert.Equal(s, "decline", s.text(r.Reply()))

	s.set(away, "logging/setLevel", `{"level":"debug"}`)
	assert.Equal(s, []string{"info", "error"}, s.logs(atHome, "{}"))

	require.Less(s, away.Do(http.MethodDelete, "").StatusCode, http.StatusMultipleChoices)
	assert.Equal(s, http.StatusNotFound, s.request(atHome, s.nextID(), "ping", "{}").StatusCode)
}

// A call that is running when shutdown begins can still hear from its client, and finish.
func checkGracefulShutdown(s *scene) {
	client := s.connect()
	r, question := s.ask(client, "elicitation/create")
	done := s.shutDown(s.Context())
	require.Eventually(s, func() bool { return s.home.stack.Ready(s.Context()) != nil }, mcptest.Patience, time.Millisecond)
	s.answer(client, question, `"result":{"action":"decline"}`)
	assert.Equal(s, "decline", s.text(r.Reply()))
	assert.NoError(s, s.await(done))
}

// A shutdown that is out of time ends the running calls. The scene's cleanup checks that Handle has returned.
func checkForcedShutdown(s *scene) {
	r := s.startWaiting(s.connect(), "1", "released")
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	require.ErrorIs(s, s.await(s.shutDown(ctx)), context.Canceled)
	for {
		block, err := r.Next()
		if err != nil {
			assert.ErrorIs(s, err, io.EOF)
			return
		}
		assert.NotContains(s, block.Data, "released")
	}
}

func (s *scene) shutDown(ctx context.Context) <-chan error {
	done := make(chan error, 1)
	go func() { done <- s.home.stack.Shutdown(ctx) }()
	return done
}

func (s *scene) await(done <-chan error) (err error) {
	s.Helper()
	select {
	case err = <-done:
	case <-time.After(mcptest.Patience):
		require.FailNow(s, "Shutdown has not returned")
	}
	return err
}
