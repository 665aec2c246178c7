// Package gosdk serves an [mcp.Server] of the official Go SDK, unchanged, as a backend.
//
// Each session has one SDK connection on each replica that serves it, restored
// from the stored session where need be. A request under revision 2026-07-28 has
// a connection to itself. Sessions are bound to the UserID of [auth.TokenInfo].
//
// A server can tell these differences from the SDK's own HTTP handlers:
//
//   - A handler's context has the values of the POST that carried its message, and
//     not those of the request that opened the session.
//   - The context of a notification's handler ends with the session, and the
//     notifications that wait behind it are dropped then.
//   - A panic in a handler or a middleware fails one call. One that no client is
//     waiting for is logged to [log/slog.Default].
//   - The transport makes the session ids, so GetSessionID is not called.
//   - SubscribeHandler and UnsubscribeHandler also run on each other replica that
//     serves the session. There they get the latest TokenInfo in Extra, but no
//     headers and no context values, and no receiving middleware runs before them.
//   - Under 2026-07-28 SetCacheable also sees a tools/list for each tools/call,
//     which is how the Mcp-Param-* headers are checked, and KeepAlive is ignored.
package gosdk

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk/internal/sdkconn"
	"github.com/mcpsse/mcpsse/backend/gosdk/internal/sdksession"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/shrinking"
	"github.com/mcpsse/mcpsse/internal/wrapping"
)

// New returns a backend that serves server, with those of package backend's
// optional interfaces that apply. At the first request it adds one receiving
// middleware to server, outside those that it has by then. It panics if server is nil.
//
// A wrapper around the result needs a method Unwrap() backend.Handler, through
// which the transport finds those interfaces.
func New(server *mcp.Server) backend.Handler {
	if server == nil {
		panic("gosdk: the server is nil")
	}
	s := sdkconn.NewServer(server)
	return &adapter{pick: func(*http.Request) *sdkconn.Server { return s }, revisions: s.Revisions()}
}

// NewFunc is [New] with a server chosen by the request, as in
// [mcp.NewStreamableHTTPHandler]. A nil server refuses the request with 400.
//
// getServer is called when a replica begins to serve a session, so it must return
// the same choice for all requests of that session. For a request without a
// session it is called once or twice.
func NewFunc(getServer func(*http.Request) *mcp.Server) backend.Handler {
	servers := &sdkconn.ServerCache{}
	return &adapter{
		pick:      func(r *http.Request) *sdkconn.Server { return servers.Get(getServer(r)) },
		revisions: mcp.SupportedProtocolVersions(),
	}
}

// adapter passes each message to the state of its session, or to the server if it has none.
type adapter struct {
	pick        func(*http.Request) *sdkconn.Server // nil if there is no server for the request
	revisions   []string
	hasAttached atomic.Bool

	mu     sync.RWMutex
	states shrinking.Map[backend.Session, *sdksession.State]
}

var (
	_ backend.SessionKeeper  = (*adapter)(nil)
	_ backend.OwnerNamer     = (*adapter)(nil)
	_ backend.CallerSharer   = (*adapter)(nil)
	_ backend.RevisionLister = (*adapter)(nil)
	_ backend.ParamDeclarer  = (*adapter)(nil)
)

var errNoServer = &backend.Error{Code: jsonrpc.CodeInvalidRequest, Message: "no server is available for this request"}

func (a *adapter) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	ctx, req, err := wrapping.Apply(ctx, req) // a wrapper may stand between the transport and the adapter
	if err != nil {
		return nil, err
	}
	if req.Session != nil {
		state := a.state(req.Session)
		if state == nil {
			return nil, a.unknownSession(ctx)
		}
		return state.Handle(ctx, req)
	}
	s := a.pick(req.HTTP)
	if s == nil {
		return nil, errNoServer
	}
	return s.Handle(ctx, req)
}

// unknownSession returns the error for a session that is not attached. Either it has been
// detached, or a wrapper has hidden Attach from the transport.
func (a *adapter) unknownSession(ctx context.Context) error {
	switch {
	case !a.hasAttached.Load():
		return wrapping.ErrNotAttached
	case ctx.Err() != nil:
		return backend.ErrClosed
	}
	return fmt.Errorf("%w, or else %w", backend.ErrClosed, wrapping.ErrNotAttached) // Another stack may have attached the other sessions.
}

func (a *adapter) state(s backend.Session) *sdksession.State {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.states.Get(s)
}

func (a *adapter) Attach(r *http.Request, s backend.Session) error {
	server := a.pick(r)
	if server == nil {
		return errNoServer
	}
	state, err := sdksession.Attach(server, s, auth.TokenInfoFromContext(r.Context()))
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.states.Set(s, state)
	a.hasAttached.Store(true)
	return nil
}

func (a *adapter) Sync(s backend.Session) {
	if state := a.state(s); state != nil {
		state.Sync()
	}
}

func (a *adapter) Detach(s backend.Session) {
	a.mu.Lock()
	state := a.states.Get(s)
	a.states.Delete(s)
	a.mu.Unlock()
	if state != nil {
		state.Close()
	}
}

func (a *adapter) Owner(r *http.Request) string {
	if token := auth.TokenInfoFromContext(r.Context()); token != nil {
		return token.UserID
	}
	return ""
}

func (*adapter) ShareCaller(r *http.Request) *http.Request { return shareCaller(r) }

// Revisions leaves out any that a newer SDK speaks and the transport does not.
func (a *adapter) Revisions() []string {
	return slices.DeleteFunc(slices.Clone(a.revisions), func(name string) bool { return !sdkconn.IsKnownRevision(name) })
}

func (a *adapter) ParamHeaders(r *http.Request, tool string) map[string][]string {
	if s := a.pick(r); s != nil {
		return s.ParamHeaders(r, tool)
	}
	return nil
}
