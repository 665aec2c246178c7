package ssehandler_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
)

// signallingStore promises signals, which a memory store never loses, and notes the time of each read.
type signallingStore struct {
	store.Store
	mu    sync.Mutex
	reads []time.Time
}

func (s *signallingStore) Since(ctx context.Context, cursor store.Cursor) (store.Page, error) {
	s.mu.Lock()
	s.reads = append(s.reads, time.Now())
	s.mu.Unlock()
	page, err := s.Store.Since(ctx, cursor)
	page.Signalled = true
	return page, err
}

func TestIdleStreamsReadRarelyAndOutOfStepWhenTheStorePromisesSignals(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		memory, err := store.NewMemory(store.MemoryOptions{})
		require.NoError(t, err)
		counted := &signallingStore{Store: memory}
		h, err := ssehandler.New(newScript(), ssehandler.Options{Store: counted, IdleTimeout: 2 * time.Hour})
		require.NoError(t, err)
		responses := make([]*httptest.ResponseRecorder, 50)
		for i := range responses {
			responses[i] = httptest.NewRecorder()
			go h.ServeHTTP(responses[i], httptest.NewRequest(http.MethodGet, "/", nil))
		}
		time.Sleep(time.Hour + time.Second)
		require.NoError(t, h.Broadcast(t.Context(), "note", nil))
		synctest.Wait()

		everyFiveSeconds := len(responses) * int(time.Hour/(5*time.Second))
		assert.Less(t, len(counted.reads), everyFiveSeconds/20)
		moments := map[time.Time]bool{}
		for _, at := range counted.reads {
			moments[at] = true
		}
		assert.Greater(t, len(moments), len(counted.reads)*3/4)
		for _, response := range responses {
			assert.Equal(t, 120, strings.Count(response.Body.String(), "\n"+keepAliveBlock[:2]))
			assert.Contains(t, response.Body.String(), `"note"`, "the session is alive, and the signal wakes its reader")
		}
		require.NoError(t, h.Shutdown(t.Context()))
	})
}
