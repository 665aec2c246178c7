//go:build chaos && unix

package redisstore_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

func TestAFailoverThatIsUndoneIsReported(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	first, second := sentinel.Primary(), sentinel.Replica()
	var target atomic.Pointer[redistest.Server]
	target.Store(first)
	// This client stands for one that Sentinel sends to the replica, and then back. Each script gets a new connection.
	client := redis.NewClient(&redis.Options{Addr: "FailoverClient", ConnMaxLifetime: time.Nanosecond,
		Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, target.Load().Addr)
		}})
	defer client.Close() //nolint:errcheck // the test is over
	s, err := redisstore.New(t.Context(), client, redisstore.Options{Timeout: 20 * time.Second})
	require.NoError(t, err)
	require.NoError(t, s.Create(t.Context(), store.Session{ID: "s", TTL: time.Hour}, 1))
	replica := second.Client(t)
	require.Eventually(t, func() bool { return replica.Exists(t.Context(), "mcpsse:{s}").Val() == 1 }, mcptest.Patience, tick)
	require.NoError(t, replica.Do(t.Context(), "REPLICAOF", "NO", "ONE").Err())

	stream := store.StreamID{Session: "s"}
	for _, server := range []*redistest.Server{second, first} {
		target.Store(server)
		_, err = s.Append(t.Context(), stream, store.Batch{Events: [][]byte{[]byte(server.Addr)}})
		require.NoError(t, err)
	}
	hold, err := s.Claim(t.Context(), stream, store.Claim{})
	require.NoError(t, err)
	page, err := s.Since(t.Context(), hold.Cursor)
	require.NoError(t, err)
	assert.True(t, page.RolledBack, "the event on the second server is lost")
}
