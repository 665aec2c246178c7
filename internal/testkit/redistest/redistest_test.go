//go:build chaos && unix

package redistest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
)

func TestChaosRestartGoesBackToTheSnapshot(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	require.NoError(t, s.Client(t).Set(t.Context(), "key", "old", 0).Err())
	s.Save()
	require.NoError(t, s.Client(t).Set(t.Context(), "key", "new", 0).Err())
	s.Restart()
	require.Equal(t, "old", s.Client(t).Get(t.Context(), "key").Val())
}

func TestChaosSentinelChangesItsPrimary(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t)
	first, second := s.Primary(), s.Replica()
	s.Failover()
	require.Same(t, second, s.Primary())
	s.KillPrimary()
	s.Heal()
	require.Same(t, first, s.Primary())
	require.NoError(t, s.Client(t).Set(t.Context(), "key", "value", 0).Err())
}

func TestChaosClusterMovesAKey(t *testing.T) {
	t.Parallel()
	c := redistest.StartReplicatedCluster(t)
	require.NoError(t, c.Client(t).Set(t.Context(), "key", "value", 0).Err())
	first := c.PrimaryOf("key")
	require.NoError(t, c.Reshard(c.Slot("key")))
	second := c.PrimaryOf("key")
	require.NotSame(t, first, second)
	third := c.Failover(second)
	require.Same(t, third, c.PrimaryOf("key"))
	third.Freeze()
	require.Same(t, second, c.AwaitFailover(third))
	third.Thaw()
	c.Heal()
	require.Equal(t, "value", second.Client(t).Get(t.Context(), "key").Val())
}
