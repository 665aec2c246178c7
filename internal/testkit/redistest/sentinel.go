package redistest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// MasterName is the name under which a Sentinel knows its primary.
const MasterName = "mcpsse"

// Sentinel is a primary, a replica and the sentinel that watches them.
type Sentinel struct {
	// Addr is the address of the sentinel.
	Addr string

	t        testing.TB
	sentinel *Server
	servers  [2]*Server
}

// StartSentinel returns once a failover is possible. The primary and the replica get args.
func StartSentinel(t testing.TB, args ...string) *Sentinel {
	t.Helper()
	args = slices.Concat(replication, args)
	primary, replica := Start(t, args...), Start(t, args...)
	replica.must("REPLICAOF", "127.0.0.1", primary.port())

	config := filepath.Join(t.TempDir(), "sentinel.conf")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil,
		"sentinel monitor %[1]s 127.0.0.1 %[2]s 1\nsentinel down-after-milliseconds %[1]s 1500\nsentinel failover-timeout %[1]s 3000\n",
		MasterName, primary.port()), 0o600))
	sentinel := start(t, []string{config, "--sentinel"}, nil)
	// The usual periods would make each failover take ten seconds or more.
	sentinel.must("SENTINEL", "DEBUG", "info-period", 250, "ping-period", 250, "publish-period", 250, "tilt-period", 1000)

	s := &Sentinel{Addr: sentinel.Addr, t: t, sentinel: sentinel, servers: [2]*Server{primary, replica}}
	s.Heal()
	return s
}

// Client returns a new client with default options, which is closed when t ends.
func (s *Sentinel) Client(t testing.TB) *redis.Client {
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: MasterName, SentinelAddrs: []string{s.Addr}})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Primary returns the server that the sentinel names now.
func (s *Sentinel) Primary() *Server {
	primary, _ := s.roles()
	return primary
}

// Replica returns the other server.
func (s *Sentinel) Replica() *Server {
	_, replica := s.roles()
	return replica
}

func (s *Sentinel) roles() (primary, replica *Server) {
	addr, err := s.sentinel.must("SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterName).StringSlice()
	require.NoError(s.t, err)
	if addr[1] == s.servers[0].port() {
		return s.servers[0], s.servers[1]
	}
	return s.servers[1], s.servers[0]
}

// Failover runs SENTINEL FAILOVER, and returns when the servers have changed roles. The
// old primary goes on taking writes for about a second, and those are lost.
func (s *Sentinel) Failover() {
	s.t.Helper()
	old := s.Primary()
	await(s.t, "the failover", func() bool {
		if s.Primary() != old {
			return true
		}
		_ = s.sentinel.do("SENTINEL", "FAILOVER", MasterName) // refused while one is under way
		return false
	})
	s.Heal()
}

// KillPrimary kills the primary, and returns when the replica has taken its place.
func (s *Sentinel) KillPrimary() {
	s.t.Helper()
	old := s.Primary()
	old.Kill()
	await(s.t, "the failover", func() bool { return s.Primary() != old })
}

// Heal restarts a killed server, and returns when another failover is possible.
func (s *Sentinel) Heal() {
	s.t.Helper()
	for _, server := range s.servers {
		if server.dead() {
			server.Restart()
		}
	}
	await(s.t, "the replica to follow", func() bool {
		primary, replica := s.roles()
		return replica.follows(primary) && s.seesReplica()
	})
}

func (s *Sentinel) seesReplica() bool {
	client := redis.NewSentinelClient(&redis.Options{Addr: s.Addr})
	defer client.Close() //nolint:errcheck // it was only a probe
	return slices.ContainsFunc(client.Replicas(s.t.Context(), MasterName).Val(), func(replica map[string]string) bool {
		return replica["flags"] == "slave" && replica["master-link-status"] == "ok"
	})
}
