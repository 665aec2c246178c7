package redisstore_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
)

// rollback is a replica whose calls of "wait" send one notification, and end when told to.
type rollback struct {
	*scene
	handler *ssehandler.Handler
	client  *mcptest.Client
	finish  chan struct{}
	losses  atomic.Int64
}

func newRollback(t *testing.T) *rollback {
	r := &rollback{scene: newScene(t), finish: make(chan struct{}, 1)}
	wait := func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
		if req.Method != "wait" {
			return nil, nil
		}
		err := req.Notify(ctx, "started", nil)
		select {
		case <-r.finish:
		case <-t.Context().Done():
		}
		return nil, err
	}
	hooks := backend.Hooks{EventsLost: func(context.Context, backend.StreamInfo, int) { r.losses.Add(1) }}
	var err error
	r.handler, err = ssehandler.New(backend.HandlerFunc(wait), ssehandler.Options{Store: r.Store, Logger: slog.New(slog.DiscardHandler), Hooks: []backend.Hooks{hooks}})
	require.NoError(t, err)
	server := httptest.NewServer(r.handler)
	t.Cleanup(func() {
		require.NoError(t, r.handler.Shutdown(context.Background()))
		server.Close()
	})
	r.client = mcptest.NewClient(t, server.URL)
	return r
}

func (r *rollback) send(session *mcptest.Client, text string) {
	require.Eventually(r.t, func() bool { return errorOf(r.Load(r.t.Context(), session.SessionID())) == nil }, mcptest.Patience, tick)
	require.NoError(r.t, r.handler.Send(r.t.Context(), session.SessionID(), []byte(text)))
}

func TestACallThatASnapshotLacksIsAnswered(t *testing.T) {
	t.Parallel()
	r := newRollback(t)
	session, stream := r.client.GetFirst()
	r.server.Save()
	session.Post(mcptest.Request("1", "wait", "{}"))
	require.Equal(t, "started", stream.Message().Method)
	r.server.Restart()
	r.finish <- struct{}{}

	assert.Contains(t, nextMessage(stream).Data, `"id":1,"result"`)
	assert.Positive(t, r.losses.Load())
}

func TestALostStreamIsOpenedAgainForAClientThatResumes(t *testing.T) {
	t.Parallel()
	r := newRollback(t)
	session := r.client.Session(revision)
	r.server.Save()
	stream := session.Post(mcptest.Request("1", "wait", "{}"))
	require.Equal(t, "started", stream.Message().Method)
	stream.Cut()
	r.server.Restart()
	r.finish <- struct{}{}

	assert.Regexp(t, `(?s): lost 1 events or more.*"id":1,"result"`, session.Resume(stream.LastID).Text())
}

// nextMessage skips the event "lost".
func nextMessage(stream *mcptest.Response) mcptest.Block {
	for {
		if event := stream.Event(); event.Type != "lost" {
			return event
		}
	}
}

func TestALostSendIsReportedAndItsIDIsNotUsedAgain(t *testing.T) {
	t.Parallel()
	r := newRollback(t)
	session, stream := r.client.GetFirst()
	stream.Cut()
	r.send(session, "kept")
	r.server.Save()
	r.send(session, "gone")
	r.server.Restart()
	r.send(session, "later")

	stream = session.Resume(session.SessionID() + "_0")
	assert.Equal(t, session.SessionID()+"_1", nextMessage(stream).ID)
	later := nextMessage(stream)
	assert.Equal(t, "later", later.Data)
	assert.False(t, strings.HasSuffix(later.ID, "_2"))
	assert.EqualValues(t, 1, r.losses.Load())

	stream = session.Resume(session.SessionID() + "_2")
	assert.Equal(t, "lost", stream.Event().Type)
	assert.Equal(t, later, stream.Event())
}
