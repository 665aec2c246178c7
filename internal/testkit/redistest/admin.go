package redistest

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// replication makes a replica catch up at once, where Redis would wait for more of them.
var replication = []string{"--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1"}

// do runs one command on a connection of its own, since a kept one may predate a restart.
func (s *Server) do(args ...any) *redis.Cmd {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, MaxRetries: -1, ReadTimeout: patience, Protocol: 2, DisableIdentity: true})
	defer client.Close() //nolint:errcheck // the reply has been read
	return client.Do(context.Background(), args...)
}

// must runs a command that has to succeed.
func (s *Server) must(args ...any) *redis.Cmd {
	s.t.Helper()
	cmd := s.do(args...)
	require.NoError(s.t, cmd.Err(), "%v on %s", args, s.Addr)
	return cmd
}

// text returns the reply to a command, or "" if it fails.
func (s *Server) text(args ...any) string {
	text, _ := s.do(args...).Text()
	return text
}

func (s *Server) port() string {
	_, port, _ := net.SplitHostPort(s.Addr)
	return port
}

func (s *Server) dead() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

func (s *Server) away() bool { return s.dead() || s.frozen.Load() }

// follows reports whether s is a replica of primary that has had its first copy.
func (s *Server) follows(primary *Server) bool {
	info := s.text("INFO", "replication")
	return strings.Contains(info, "master_link_status:up") && strings.Contains(info, "master_port:"+primary.port()+"\r")
}

func (s *Server) isPrimary() bool {
	return strings.Contains(s.text("INFO", "replication"), "role:master")
}

// await polls on the caller's goroutine, so that done may fail the test.
func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * patience); !done(); time.Sleep(25 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited in vain for %s", what)
	}
}
