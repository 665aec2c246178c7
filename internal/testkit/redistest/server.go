// Package redistest starts real Redis servers on loopback for tests.
package redistest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

const patience = 30 * time.Second

// Server is a redis-server process, which is killed when its test ends.
type Server struct {
	Addr string

	t      testing.TB
	args   []string
	cmd    *exec.Cmd
	exited chan struct{}
	frozen atomic.Bool
}

// Program returns the server to run: $REDIS_SERVER, which may be valkey-server, or redis-server.
func Program() (string, error) {
	return exec.LookPath(cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server"))
}

// Start runs a server that saves only when told to. Without the program the
// test is skipped, or fails if $CI is set.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	return start(t, nil, args)
}

// start puts leading before every option, which is where a configuration file must be.
func start(t testing.TB, leading, args []string) *Server {
	t.Helper()
	program, err := Program()
	if err != nil && os.Getenv("CI") != "" {
		t.Fatalf("CI needs a Redis server: %v", err)
	} else if err != nil {
		t.Skipf("skipped, for want of a Redis server: %v", err)
	}
	s, err := launchAnywhere(append([]string{program}, leading...), t.TempDir(), args)
	require.NoError(t, err)
	s.t = t
	t.Cleanup(s.Kill)
	return s
}

// Launch is Start outside a test, with its files in dir. The caller must Kill the server.
func Launch(program, dir string, args ...string) (*Server, error) {
	return launchAnywhere([]string{program}, dir, args)
}

func launchAnywhere(command []string, dir string, args []string) (*Server, error) {
	s := &Server{}
	// Another process may take a free port before the server does.
	for range 5 {
		port := freePort()
		s.Addr = net.JoinHostPort("127.0.0.1", port)
		s.args = slices.Concat(command, []string{"--bind", "127.0.0.1", "--port", port, "--cluster-port", freePort(), "--dir", dir, "--save", ""}, args)
		if s.launch() {
			return s, nil
		}
	}
	return nil, fmt.Errorf("%q did not start", s.args)
}

// freePort returns "" if there is none, which the server refuses.
func freePort() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return ""
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// launch reports whether this very process has come to answer.
func (s *Server) launch() bool {
	cmd, exited := exec.Command(s.args[0], s.args[1:]...), make(chan struct{})
	if cmd.Start() != nil {
		return false
	}
	s.cmd, s.exited = cmd, exited
	s.frozen.Store(false)
	go func() {
		defer close(exited)
		_ = cmd.Wait() // it ends by being killed
	}()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		select {
		case <-exited:
			return false
		case <-time.After(5 * time.Millisecond):
		}
		if s.answers() {
			return true
		}
	}
	s.Kill()
	return false
}

func (s *Server) answers() bool {
	conn, err := net.Dial("tcp", s.Addr) // go-redis would log each refusal
	if err != nil {
		return false
	}
	_ = conn.Close()
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	defer client.Close() //nolint:errcheck // it was only a probe
	info := client.InfoMap(context.Background())
	return info.Item("Server", "process_id") == strconv.Itoa(s.cmd.Process.Pid) && info.Item("Persistence", "loading") != "1"
}

// URL returns the server's address as a redis:// URL.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Client returns a new client, which is closed when t ends.
func (s *Server) Client(t testing.TB) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Signal sends the process a signal.
func (s *Server) Signal(signal os.Signal) { require.NoError(s.t, s.cmd.Process.Signal(signal)) }

// Kill ends the server, which loses all that it has not saved.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // fails if it has ended
		<-s.exited
	}
}

// Stop ends the server after it has saved all that it has acknowledged.
func (s *Server) Stop() {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, MaxRetries: -1})
	defer client.Close()                          //nolint:errcheck // the server has closed the connection
	_ = client.ShutdownSave(context.Background()) // success is a lost connection
	defer time.AfterFunc(patience, func() { _ = s.cmd.Process.Kill() }).Stop()
	<-s.exited
}

// Save writes a snapshot, to which a later Restart takes the server back.
func (s *Server) Save() { s.must("SAVE") }

// Restart runs the server again at its address, with what it last saved.
func (s *Server) Restart() {
	s.Kill()
	require.Eventually(s.t, s.launch, patience, 50*time.Millisecond, "the server did not start again")
}
