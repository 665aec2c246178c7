package ssehandler_test

// The tests run against a cluster. Its parts are in the files named harness_*:
// the backend, the recorder, the store that can fail, and the in-memory network.

import (
	"cmp"
	"context"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/deletes"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// CI runs these tests both ways, since parking must change nothing for a client.
var parkAll = flag.Bool("park", false, "set ParkIdleStreams in every test")

// The revisions that have sessions, named for what sets each apart.
const (
	revPriming  = "2025-11-25"
	revPlain    = "2025-06-18"
	revBatches  = "2025-03-26"
	revGetFirst = "2024-11-05"
)

// setup describes a cluster. The zero value has the defaults throughout.
type setup struct {
	// Options go to every replica. The cluster sets Store and Logger, and adds to Hooks.
	Options ssehandler.Options
	Memory  store.MemoryOptions
	// Store, if set, opens each replica's store in place of the cluster's memory. It must be a store.OwnerIndex.
	Store func() store.Store
	// Backend makes a replica's backend from the script, to add methods or optional interfaces.
	Backend func(*script) backend.Handler
	// Front is put before deletes and the handler.
	Front func(http.Handler) http.Handler
	// Server may change a replica's server before it starts.
	Server func(*http.Server)
}

// cluster is two replicas on one store, which share a script and a recorder.
// A test that needs only one uses a.
type cluster struct {
	*recorder
	script *script
	memory *store.Memory
	a, b   *replica
}

// replica is a handler behind deletes and a server of its own.
type replica struct {
	*ssehandler.Handler
	url    string
	client *mcptest.Client // in no session
	server *http.Server
	store  *faultyStore // this replica's way to the shared store
}

// start runs a cluster on loopback until the test ends.
func start(t *testing.T, s setup) *cluster {
	t.Helper()
	return startOn(t, s, nil)
}

// simulate runs a test in a synctest bubble, with a cluster on an in-memory
// network. Time is exact there, and a call never turns into a stream because the
// machine is slow. The network has no buffers: a write waits for its reader.
func simulate(t *testing.T, s setup, test func(t *testing.T, c *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, startOn(t, s, pipeNetwork{})) })
}

func startOn(t *testing.T, s setup, pipes pipeNetwork) *cluster {
	t.Helper()
	memory, err := store.NewMemory(s.Memory)
	require.NoError(t, err)
	c := &cluster{recorder: &recorder{}, script: newScript(), memory: memory}
	c.a, c.b = c.startReplica(t, s, pipes), c.startReplica(t, s, pipes)
	return c
}

func (c *cluster) startReplica(t *testing.T, s setup, pipes pipeNetwork) *replica {
	t.Helper()
	r := &replica{store: &faultyStore{Store: c.memory}}
	if s.Store != nil {
		r.store.Store = s.Store()
	}
	r.store.OwnerIndex = r.store.Store.(store.OwnerIndex)
	options := s.Options
	options.Store, options.Logger = r.store, c.logger()
	options.ParkIdleStreams = options.ParkIdleStreams || *parkAll
	options.Hooks = append(options.Hooks[:len(options.Hooks):len(options.Hooks)], c.hooks())
	var b backend.Handler = c.script
	if s.Backend != nil {
		b = s.Backend(c.script)
	}
	var err error
	r.Handler, err = ssehandler.New(b, options)
	require.NoError(t, err)
	withDelete, err := deletes.New(r.Delete, deletes.Options{Logger: options.Logger})
	require.NoError(t, err)

	r.server = &http.Server{Handler: withDelete(r.Handler), ErrorLog: slog.NewLogLogger(options.Logger.Handler(), slog.LevelError)}
	if s.Front != nil {
		r.server.Handler = s.Front(r.server.Handler)
	}
	if s.Server != nil {
		s.Server(r.server)
	}
	var listener net.Listener
	if pipes != nil {
		listener = pipes.listen()
	} else {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
	}
	go func() { _ = r.server.Serve(listener) }()
	t.Cleanup(func() {
		_ = r.server.Close()
		over, cancel := context.WithCancel(context.Background())
		cancel()
		r.store.restore()
		_ = r.Shutdown(over) // calls that still run are cut short
	})

	r.url = "http://" + listener.Addr().String() + "/mcp"
	r.client = mcptest.NewClient(t, r.url)
	if pipes != nil {
		r.client.HTTP.Transport.(*http.Transport).DialContext = pipes.dial
	}
	return r
}

// rpc returns the text of a request with id 1. Empty params stand for {}.
func rpc(method, params string) string { return mcptest.Request("1", method, cmp.Or(params, "{}")) }

// receive returns the next value of a channel, and fails the test if none comes.
func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(mcptest.Patience):
		require.FailNow(t, "nothing came on the channel")
		panic("unreachable")
	}
}

// eventually waits for a condition that no signal announces.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		require.Less(t, time.Since(began), mcptest.Patience, "waiting for %s", what)
	}
}
