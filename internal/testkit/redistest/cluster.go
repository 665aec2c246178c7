package redistest

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// StartCluster runs a Redis Cluster of three primaries, and returns their addresses.
func StartCluster(t testing.TB) []string {
	t.Helper()
	const nodes, slots = 3, 16384
	ctx := t.Context()
	var servers []*Server
	var addrs []string
	for i := range nodes {
		s := Start(t, "--cluster-enabled", "yes")
		client := s.Client(t)
		require.NoError(t, client.ClusterAddSlotsRange(ctx, i*slots/nodes, (i+1)*slots/nodes-1).Err())
		require.NoError(t, client.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err())
		for _, other := range servers {
			host, port, err := net.SplitHostPort(other.Addr)
			require.NoError(t, err)
			bus := other.Client(t).ConfigGet(ctx, "cluster-port").Val()["cluster-port"]
			require.NoError(t, client.Do(ctx, "CLUSTER", "MEET", host, port, bus).Err())
		}
		servers, addrs = append(servers, s), append(addrs, s.Addr)
	}
	for _, s := range servers {
		client := s.Client(t)
		require.Eventually(t, func() bool {
			return strings.Contains(client.ClusterInfo(ctx).Val(), "cluster_state:ok")
		}, patience, 20*time.Millisecond, "the cluster did not form")
	}
	return addrs
}
