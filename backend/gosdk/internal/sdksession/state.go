// Package sdksession keeps the SDK's view of a session in step with the stored
// session, which other replicas change too. It owns the session's connection on
// this replica: it opens it when needed, and replays the log level and the
// subscriptions that were set elsewhere.
package sdksession

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk/internal/sdkconn"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// State is one session on this replica. It is safe for concurrent use.
type State struct {
	server  *sdkconn.Server
	session backend.Session
	token   atomic.Pointer[auth.TokenInfo] // the latest, for the handlers of replayed subscriptions
	conn    atomic.Pointer[sdkconn.Conn]   // nil until there is something to tell the SDK
	closed  atomic.Bool

	mu         sync.Mutex // guards the rest, and is held while the SDK catches up
	synced     uint64     // the version of the state that the SDK has
	level      string
	subscribed map[string]bool
	// pending counts the requests that have changed a setting here but are not stored
	// yet. While there are any, the stored value is out of date.
	pending map[setting]int
}

// setting is the log level, or the subscription to one URI.
type setting struct {
	isLevel bool
	uri     string
}

// Attach returns the state of a session that this replica begins to serve. The
// token is that of the request, and may be nil.
func Attach(server *sdkconn.Server, session backend.Session, token *auth.TokenInfo) (*State, error) {
	s := &State{server: server, session: session}
	s.token.Store(token)
	if _, err := s.sync(false); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Sync updates the SDK to the stored state. If that fails, the session's next
// request tries again and reports the error.
func (s *State) Sync() { _, _ = s.sync(false) }

// Handle serves a message of the session.
func (s *State) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if token := auth.TokenInfoFromContext(ctx); token != nil {
		s.token.Store(token)
	}
	if sdkconn.IsSessionless(s.session) {
		return s.handleSessionless(ctx, req)
	}
	conn, err := s.sync(true)
	if err != nil {
		return nil, err
	}
	if conn.ClosedByApp() { // ending the session has failed, or is under way
		return nil, errors.Join(backend.ErrClosed, s.session.Terminate(ctx))
	}
	if req.ID == nil {
		if req.Method == protocol.MethodInitialized && s.session.State().Initialized {
			return nil, nil // This is a repeat. The SDK cannot tell if the first one went to another replica.
		}
		conn.Notify(ctx, req)
		return nil, nil
	}
	switch req.Method {
	case protocol.MethodSetLevel, protocol.MethodSubscribe, protocol.MethodUnsubscribe:
		return s.change(ctx, conn, req)
	}
	return conn.Call(ctx, req)
}

// change serves a request that sets the log level or changes a subscription. Until the transport
// has stored the change, sync leaves that setting alone.
func (s *State) change(ctx context.Context, conn *sdkconn.Conn, req *backend.Request) (json.RawMessage, error) {
	key := setting{isLevel: req.Method == protocol.MethodSetLevel, uri: req.Name}
	s.mu.Lock()
	if s.pending == nil {
		s.pending = map[setting]int{}
	}
	s.pending[key]++
	s.mu.Unlock()

	result, err := conn.Call(ctx, req)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.remember(req)
	}
	// The transport ends ctx after it has stored the change, but a wrapper may end it
	// sooner. So an accepted change is kept until the stored version changes.
	version := s.session.State().Version
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		if s.pending[key]--; s.pending[key] == 0 {
			delete(s.pending, key)
		}
		if err != nil || s.session.State().Version != version {
			s.synced = 0 // A sync may have skipped this setting, so force another.
		}
		s.mu.Unlock()
		s.Sync()
	})
	return result, err
}

// remember records a change that the SDK has accepted.
func (s *State) remember(req *backend.Request) {
	switch req.Method {
	case protocol.MethodSetLevel:
		s.level = jsonrpc.StringMember(req.Params, "level")
	case protocol.MethodUnsubscribe:
		delete(s.subscribed, req.Name)
	default:
		if s.subscribed == nil {
			s.subscribed = map[string]bool{}
		}
		s.subscribed[req.Name] = true
	}
}

// sync updates the SDK to the stored state and returns the connection. A session that has not
// initialized may be a plain EventSource, so it gets a connection only if needConn is set.
func (s *State) sync(needConn bool) (*sdkconn.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, conn := s.session.State(), s.conn.Load()
	restorable := state.InitializeParams != nil
	switch {
	case s.closed.Load():
		return nil, backend.ErrClosed
	case sdkconn.IsSessionless(s.session), conn != nil && state.Version == s.synced, conn == nil && !restorable && !needConn:
		return conn, nil
	case conn == nil, restorable && !conn.Initialized():
		var err error
		if conn, err = s.reconnect(state); err != nil {
			return nil, err
		}
	}

	if state.LogLevel != s.level && state.LogLevel != "" && s.pending[setting{isLevel: true}] == 0 {
		s.replay(conn, protocol.MethodSetLevel, "level", state.LogLevel)
	}
	for _, uri := range state.Subscriptions {
		if !s.subscribed[uri] && s.pending[setting{uri: uri}] == 0 {
			s.replay(conn, protocol.MethodSubscribe, "uri", uri)
		}
	}
	for _, uri := range slices.Collect(maps.Keys(s.subscribed)) {
		if _, kept := slices.BinarySearch(state.Subscriptions, uri); !kept && s.pending[setting{uri: uri}] == 0 {
			s.replay(conn, protocol.MethodUnsubscribe, "uri", uri)
		}
	}
	s.synced = state.Version
	return conn, nil
}

func (s *State) reconnect(state backend.State) (*sdkconn.Conn, error) {
	conn, err := s.server.Connect(s.session, state)
	if err != nil {
		return nil, err
	}
	s.level, s.subscribed = state.LogLevel, nil
	if old := s.conn.Swap(conn); old != nil {
		old.Abandon()
	}
	if s.closed.Load() { // Close may have missed the new connection
		conn.Abandon()
		return nil, backend.ErrClosed
	}
	return conn, nil
}

// replay gives the SDK a change that it accepted on another replica. If it
// refuses here, it is asked again when the session next changes.
func (s *State) replay(conn *sdkconn.Conn, method, key, value string) {
	req := &backend.Request{Method: method, Name: value, Params: jsonrpc.WithMember(nil, key, jsonrpc.AppendString(nil, value))}
	if conn.Replay(req, s.token.Load()) == nil {
		s.remember(req)
	}
}

// Close closes the session's connection on this replica, and leaves the stored session as it is.
// It does not take the lock, because the holder may be waiting for the connection to close.
func (s *State) Close() {
	s.closed.Store(true)
	if conn := s.conn.Load(); conn != nil {
		conn.Abandon()
	}
}

// handleSessionless serves a message of a session that lasts for one POST. No other replica shares
// such a session, so there is nothing to sync.
func (s *State) handleSessionless(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	conn, err := s.connectOnce(req)
	if err != nil {
		return nil, err
	}
	return conn.HandleAndWait(ctx, req)
}

// connectOnce returns the connection, which the messages of a batch share.
func (s *State) connectOnce(req *backend.Request) (*sdkconn.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn := s.conn.Load(); conn != nil {
		return conn, nil
	}
	state := s.session.State()
	if req.Method == protocol.MethodInitialized {
		state.Initialized = false // so that InitializedHandler runs, as it does with the SDK's Stateless
	}
	return s.reconnect(state)
}
