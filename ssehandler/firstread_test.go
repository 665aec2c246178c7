package ssehandler_test

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
)

// reclaimingStore claims a stream again before the first read, as a claim does whose reply was lost.
type reclaimingStore struct {
	*store.Memory
	done atomic.Bool
}

func (s *reclaimingStore) Since(ctx context.Context, cursor store.Cursor) (store.Page, error) {
	if !s.done.Swap(true) {
		if _, err := s.Claim(ctx, cursor.Stream, store.Claim{}); err != nil {
			return store.Page{}, err
		}
	}
	return s.Memory.Since(ctx, cursor)
}

func TestAPOSTThatLosesItsStreamBeforeAnyEventGetsAnIDToResumeFrom(t *testing.T) {
	t.Parallel()
	memory, err := store.NewMemory(store.MemoryOptions{})
	require.NoError(t, err)
	shared := &reclaimingStore{Memory: memory}
	notify := backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
		if req.Method != "notify" {
			return nil, nil
		}
		return nil, req.Notify(ctx, "note", nil)
	})
	c := start(t, setup{Store: func() store.Store { return shared }, Backend: func(*script) backend.Handler { return notify }})
	session := c.a.client.Session(revPriming)

	id := session.Post(mcptest.Request("1", "notify", "{}")).Event().ID
	require.Regexp(t, `~\w+_0$`, id)
	resumed := session.Resume(id)
	assert.Equal(t, "note", resumed.Message().Method)
	assert.NotNil(t, resumed.Reply().Result)
}
