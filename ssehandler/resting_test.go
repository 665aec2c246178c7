package ssehandler_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
)

func TestASessionLivesItsWholeTTLAfterAStreamThatRarelyReads(t *testing.T) {
	t.Parallel()
	counted := &signallingStore{}
	open := func() store.Store {
		memory, err := store.NewMemory(store.MemoryOptions{})
		require.NoError(t, err)
		if counted.Store == nil {
			counted.Store = memory
		}
		return struct {
			store.Store
			store.OwnerIndex
		}{counted, counted.Store.(store.OwnerIndex)}
	}
	simulate(t, setup{Store: open, Options: ssehandler.Options{KeepAlive: time.Hour}}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPriming)
		stream := session.Get()
		stream.Event()
		time.Sleep(time.Second)
		reads := func() int {
			counted.mu.Lock()
			defer counted.mu.Unlock()
			return len(counted.reads)
		}
		before := reads()
		time.Sleep(4*time.Minute + 58*time.Second)
		assert.Equal(t, before, reads())
		stream.Cut()

		time.Sleep(2*time.Hour - time.Minute)
		assert.Equal(t, http.StatusOK, session.Post(mcptest.Request("1", "ping", "{}")).StatusCode)
	})
}
