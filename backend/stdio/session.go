package stdio

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/internal/adapter"
	"github.com/mcpsse/mcpsse/backend/stdio/internal/child"
	"github.com/mcpsse/mcpsse/backend/stdio/internal/pool"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

var errNotInitialized = &backend.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the session has not initialized: send initialize first"}

// session is a client's session and its child.
type session struct {
	peer     backend.Session
	launcher *launcher

	// ctx ends when the session is detached, which stops its child.
	ctx   context.Context
	close context.CancelFunc

	starting atomic.Bool
	child    atomic.Pointer[pool.Member] // nil until initialize has succeeded
	calls    sync.RWMutex                // is held for reading by each message that the child has
}

func newSession(peer backend.Session, l *launcher) *session {
	s := &session{peer: peer, launcher: l}
	s.ctx, s.close = context.WithCancel(context.Background())
	return s
}

func (s *session) handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if m := s.child.Load(); m != nil {
		if !m.Use() {
			return nil, s.endLost(ctx)
		}
		defer m.Release()
		s.calls.RLock()
		defer func() {
			if m.Err() == nil || req.ID == nil {
				s.calls.RUnlock()
			} else {
				context.AfterFunc(ctx, s.calls.RUnlock) // By then the transport has the call's outcome.
			}
		}()
		return forward(ctx, m.Child, req)
	}
	switch {
	case adapter.IsOneCall(s.peer) && req.Method != protocol.MethodInitialize:
		return s.handleOneCall(ctx, req)
	case s.peer.State().InitializeParams != nil: // Its child ran in another process.
		return nil, s.endLost(ctx)
	case req.Method == protocol.MethodInitialize:
		return s.initialize(ctx, req)
	case req.ID == nil, req.Method == protocol.MethodPing:
		return nil, nil
	}
	return nil, errNotInitialized
}

// initialize starts the child, and keeps it only if it accepts the request.
func (s *session) initialize(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if s.starting.Swap(true) {
		return nil, &backend.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the session is initializing already"}
	}
	proposed := *req
	if asked := jsonrpc.StringMember(req.Params, "protocolVersion"); asked != "" && asked != req.Revision {
		proposed.Params = jsonrpc.WithMember(req.Params, "protocolVersion", jsonrpc.AppendString(nil, req.Revision))
	}
	m, result, err := s.start(ctx, &proposed)
	if err != nil {
		s.starting.Store(false)
		return nil, err
	}
	defer m.Release()
	s.child.Store(m)
	go s.endWithChild(m)
	return result, nil
}

// start returns a child that has accepted initialize, with its result. The caller releases it.
func (s *session) start(ctx context.Context, initialize *backend.Request) (*pool.Member, json.RawMessage, error) {
	m, err := s.launcher.start(ctx, s.peer)
	if err != nil {
		return nil, nil, err
	}
	untie := context.AfterFunc(s.ctx, func() { m.Stop(child.ErrStopped) })
	defer s.launcher.expectAnswer(m.Child)()
	result, err := m.Call(ctx, initialize)
	if err != nil {
		untie()
		m.Stop(child.ErrStopped)
		m.Release()
		return nil, nil, err
	}
	return m, result, nil
}

// handleOneCall initializes a child in the client's stead, as the session's state says, and gives it the request.
func (s *session) handleOneCall(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if req.ID == nil {
		return nil, nil // The child would be stopped before it could act on a notification.
	}
	state := s.peer.State()
	m, result, err := s.start(ctx, &backend.Request{Method: protocol.MethodInitialize, Params: state.InitializeParams})
	if err != nil {
		return nil, err
	}
	defer m.Release()
	if err := m.Notify(ctx, protocol.MethodInitialized, nil); err != nil {
		return nil, err
	}
	if state.LogLevel != "" && jsonrpc.Member(jsonrpc.Member(result, "capabilities"), "logging") != nil {
		params := jsonrpc.WithMember(nil, "level", jsonrpc.AppendString(nil, state.LogLevel))
		answered := s.launcher.expectAnswer(m.Child)
		_, _ = m.Call(ctx, &backend.Request{Method: protocol.MethodSetLevel, Params: params}) // A refusal costs only the logs.
		answered()
	}
	return m.Call(ctx, req)
}

// endWithChild ends the session when its child ends, since its state is gone.
func (s *session) endWithChild(m *pool.Member) {
	<-m.Ended()
	s.calls.Lock() // The running calls fail first, so that their clients learn the cause.
	defer s.calls.Unlock()
	s.terminate()
}

// endLost returns the refusal that makes a client open another session, for one that has no child any more.
// It ends the session once the call is over, because doing so sooner would fail the call without that status.
func (s *session) endLost(call context.Context) error {
	context.AfterFunc(call, s.terminate)
	return jsonrpc.Refuse(http.StatusNotFound, jsonrpc.CodeInvalidRequest, "the session's process has ended: send initialize for a new session")
}

func (s *session) terminate() {
	if s.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = s.peer.Terminate(ctx) // If that fails, the session's next request tries again.
}
