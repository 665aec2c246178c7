package redisstore_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

const (
	revision    = "2025-11-25"
	listChanged = "notifications/tools/list_changed"
	roomy       = 1 << 30 // a session limit that no test reaches
	tick        = 5 * time.Millisecond
)

// scene is a Redis server of one test's own, and a store on it.
type scene struct {
	*redisstore.Store
	t      testing.TB
	server *redistest.Server
	admin  *redis.Client
	meter  *meter
}

func newScene(t testing.TB, args ...string) *scene {
	server := redistest.Start(t, args...)
	client, m := server.Client(t), &meter{}
	client.AddHook(m)
	return &scene{Store: open(t, client, patient), t: t, server: server, admin: server.Client(t), meter: m}
}

// patient keeps a busy machine from looking like an outage.
var patient = redisstore.Options{Timeout: mcptest.Patience}

func newSession(ttl time.Duration) store.Session {
	return store.Session{ID: protocol.NewSessionID("mcp", time.Now()), TTL: ttl, Version: 1, Data: []byte("record")}
}

func (s *scene) create(ttl time.Duration) store.Session {
	s.t.Helper()
	session := newSession(ttl)
	require.NoError(s.t, s.Create(s.t.Context(), session, roomy))
	return session
}

// call opens a stream with the lease "call".
func (s *scene) call(session store.Session, name string) store.StreamID {
	s.t.Helper()
	stream := store.StreamID{Session: session.ID, Name: name}
	_, err := s.Open(s.t.Context(), stream, store.Lease{ID: "call", TTL: time.Hour})
	require.NoError(s.t, err)
	return stream
}

func (s *scene) append(stream store.StreamID, batch store.Batch) {
	s.t.Helper()
	_, err := s.Append(s.t.Context(), stream, batch)
	require.NoError(s.t, err)
}

// page claims a stream and reads it from its start.
func (s *scene) page(stream store.StreamID) store.Page {
	s.t.Helper()
	hold, err := s.Claim(s.t.Context(), stream, store.Claim{Resume: true})
	require.NoError(s.t, err)
	page, err := s.Since(s.t.Context(), hold.Cursor)
	require.NoError(s.t, err)
	return page
}

func (s *scene) read(stream store.StreamID) (texts []string) {
	s.t.Helper()
	for _, event := range s.page(stream).Events {
		texts = append(texts, string(event.Data))
	}
	return texts
}

func (s *scene) keys(pattern string) []string {
	s.t.Helper()
	keys, err := s.admin.Keys(s.t.Context(), pattern).Result()
	require.NoError(s.t, err)
	return keys
}

func (s *scene) configure(name, value string) {
	s.t.Helper()
	require.NoError(s.t, s.admin.ConfigSet(s.t.Context(), name, value).Err())
}

func events(text string) [][]byte { return [][]byte{[]byte(text)} }

func everyone(store.Session) bool { return true }

// inbox has a subscriber's signals.
type inbox struct {
	t       testing.TB
	signals chan store.Signal
}

func subscribe(t testing.TB, s store.Signals) inbox {
	in := inbox{t, make(chan store.Signal, 1000)}
	stop, err := s.Subscribe(t.Context(), func(signal store.Signal) { in.signals <- signal })
	require.NoError(t, err)
	t.Cleanup(stop)
	return in
}

// next skips signals of other kinds, unless kind is zero.
func (in inbox) next(kind store.SignalKind) store.Signal {
	in.t.Helper()
	for timeout := time.After(mcptest.Patience); ; {
		select {
		case signal := <-in.signals:
			if kind == 0 || signal.Kind == kind {
				return signal
			}
		case <-timeout:
			require.FailNow(in.t, "no signal came", "kind %d", kind)
		}
	}
}

// handle is a backend. "count" sends as many notifications as its params say, and "state" returns the session's.
func handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	switch req.Method {
	case "count":
		var params struct{ To int }
		err := json.Unmarshal(req.Params, &params)
		for i := 1; i <= params.To && err == nil; i++ {
			err = req.Notify(ctx, "notifications/progress", fmt.Appendf(nil, `{"progress":%d}`, i))
		}
		return nil, err
	case "state":
		return json.Marshal(req.Session.State())
	}
	return nil, nil
}

func newStack(t testing.TB, s store.Store) *middleware.Stack {
	core := ssehandler.Options{Store: s, Logger: slog.New(slog.DiscardHandler)}
	core.Owner = func(r *http.Request) string { return r.Header.Get("User") }
	stack, err := middleware.New(backend.HandlerFunc(handle), middleware.Options{Core: core})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, stack.Shutdown(context.Background())) })
	return stack
}

// serve runs a replica on the scene's store.
func (s *scene) serve() (*mcptest.Client, *middleware.Stack) {
	stack := newStack(s.t, s.Store)
	server := httptest.NewServer(stack)
	s.t.Cleanup(server.Close)
	return mcptest.NewClient(s.t, server.URL), stack
}

// meter counts a client's round trips, but for handshakes and those that a timer starts.
type meter struct {
	trips   atomic.Int64
	latency atomic.Int64 // added to each, as a network would
}

func (m *meter) during(f func()) int {
	before := m.trips.Load()
	f()
	return int(m.trips.Load() - before)
}

func (m *meter) count(cmds ...redis.Cmder) {
	if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool {
		if args := cmd.Args(); strings.HasPrefix(cmd.Name(), "eval") {
			return !slices.ContainsFunc(args, func(arg any) bool { return arg == "due" || arg == "published" || arg == "beat" })
		}
		return cmd.Name() != "hello" && cmd.Name() != "client"
	}) {
		m.trips.Add(1)
		time.Sleep(time.Duration(m.latency.Load()))
	}
}

func (m *meter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (m *meter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		m.count(cmd)
		return next(ctx, cmd)
	}
}

func (m *meter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		m.count(cmds...)
		return next(ctx, cmds)
	}
}
