package redistest

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// Slots is the number of hash slots of a cluster.
const Slots = 16384

const shards = 3

// Cluster is a Redis Cluster of three shards.
type Cluster struct {
	t     testing.TB
	nodes []*Server // node i belongs to shard i%shards
	ids   map[*Server]string
}

// StartCluster runs a Redis Cluster of three primaries, and returns their addresses.
func StartCluster(t testing.TB) []string {
	t.Helper()
	return startCluster(t, shards, nil).Addrs()
}

// StartReplicatedCluster runs three primaries with a replica each, which takes over
// about three seconds after its primary falls silent. Every node gets args.
func StartReplicatedCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	return startCluster(t, 2*shards, slices.Concat(replication, []string{
		"--cluster-node-timeout", "2000", "--cluster-replica-validity-factor", "0", "--cluster-allow-replica-migration", "no",
	}, args))
}

func startCluster(t testing.TB, nodes int, args []string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, ids: map[*Server]string{}}
	for i := range nodes {
		s := Start(t, append([]string{"--cluster-enabled", "yes"}, args...)...)
		if i < shards {
			s.must("CLUSTER", "ADDSLOTSRANGE", i*Slots/shards, (i+1)*Slots/shards-1)
		}
		s.must("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		for _, other := range c.nodes {
			bus, err := other.must("CONFIG", "GET", "cluster-port").StringSlice()
			require.NoError(t, err)
			s.must("CLUSTER", "MEET", "127.0.0.1", other.port(), bus[1])
		}
		c.nodes, c.ids[s] = append(c.nodes, s), s.text("CLUSTER", "MYID")
	}
	for i, replica := range c.nodes[shards:] {
		await(t, "the nodes to meet", func() bool { return replica.do("CLUSTER", "REPLICATE", c.ids[c.nodes[i]]).Err() == nil })
	}
	c.Heal()
	return c
}

// Addrs returns the address of every node.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, s := range c.nodes {
		addrs = append(addrs, s.Addr)
	}
	return addrs
}

// Client returns a new client with default options, which is closed when t ends.
func (c *Cluster) Client(t testing.TB) *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs()})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// present returns the nodes that are neither killed nor frozen.
func (c *Cluster) present() []*Server {
	return slices.DeleteFunc(slices.Clone(c.nodes), (*Server).away)
}

// Slot returns the hash slot of a key.
func (c *Cluster) Slot(key string) int {
	slot, err := c.present()[0].must("CLUSTER", "KEYSLOT", key).Int()
	require.NoError(c.t, err)
	return slot
}

// PrimaryOf returns the node that serves a key.
func (c *Cluster) PrimaryOf(key string) *Server { return c.Owner(c.Slot(key)) }

// Owner returns the node that serves a slot.
func (c *Cluster) Owner(slot int) *Server { return c.owners(c.present()[0])[slot] }

// Primaries returns the nodes that serve slots.
func (c *Cluster) Primaries() []*Server {
	owners := c.owners(c.present()[0])
	return slices.DeleteFunc(slices.Clone(c.nodes), func(s *Server) bool { return !slices.Contains(owners, s) })
}

// owners returns the owner of each slot, as one node sees it.
func (c *Cluster) owners(viewer *Server) []*Server {
	owners := make([]*Server, Slots)
	for line := range strings.Lines(viewer.text("CLUSTER", "NODES")) {
		fields := strings.Fields(line)
		i := slices.IndexFunc(c.nodes, func(s *Server) bool { return c.ids[s] == fields[0] })
		for _, span := range fields[8:] {
			from, to, isRange := strings.Cut(span, "-")
			first, err := strconv.Atoi(from)
			if err != nil {
				continue // the note of a slot that is being moved
			}
			last := first
			if isRange {
				last, _ = strconv.Atoi(to)
			}
			for slot := first; slot <= last; slot++ {
				owners[slot] = c.nodes[i]
			}
		}
	}
	return owners
}

// Partner returns the other node of a shard: the replica of a primary, or the reverse.
func (c *Cluster) Partner(s *Server) *Server {
	return c.nodes[(slices.Index(c.nodes, s)+shards)%len(c.nodes)]
}

// Failover runs CLUSTER FAILOVER, which loses no write, and returns the new primary.
func (c *Cluster) Failover(primary *Server) *Server {
	c.t.Helper()
	replica := c.Partner(primary)
	// An attempt lapses after five seconds, and a new one would disturb it.
	var asked time.Time
	await(c.t, "the failover", func() bool {
		if replica.isPrimary() {
			return true
		}
		if time.Since(asked) > 6*time.Second {
			asked = time.Now()
			_ = replica.do("CLUSTER", "FAILOVER") // a refusal is tried again
		}
		return false
	})
	c.Heal()
	return replica
}

// AwaitFailover returns the replica of a killed or frozen primary, once every other node
// knows that it has taken over.
func (c *Cluster) AwaitFailover(primary *Server) *Server {
	c.t.Helper()
	await(c.t, "the failover", func() bool { return c.agreed() && !slices.Contains(c.Primaries(), primary) })
	return c.Partner(primary)
}

// Heal restarts the killed nodes, and returns when the cluster is whole. Thaw frozen nodes first.
func (c *Cluster) Heal() {
	c.t.Helper()
	for _, s := range c.nodes {
		if s.dead() {
			s.Restart()
		}
	}
	await(c.t, "the cluster to be whole", func() bool { return c.agreed() && (len(c.nodes) == shards || c.replicated()) })
}

// agreed reports whether the present nodes all serve, with the same map of slots.
func (c *Cluster) agreed() bool {
	nodes := c.present()
	owners := c.owners(nodes[0])
	return !slices.ContainsFunc(nodes, func(s *Server) bool {
		return !strings.Contains(s.text("CLUSTER", "INFO"), "cluster_state:ok") || !slices.Equal(owners, c.owners(s))
	})
}

// replicated reports whether each primary has a replica, for which every node would vote.
func (c *Cluster) replicated() bool {
	for _, primary := range c.Primaries() {
		if !c.Partner(primary).follows(primary) {
			return false
		}
	}
	return !slices.ContainsFunc(c.nodes, func(s *Server) bool {
		view := s.text("CLUSTER", "NODES")
		return strings.Count(view, "slave") != shards || strings.Contains(view, "fail")
	})
}
