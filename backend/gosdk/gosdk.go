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
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/shrinking"
	"github.com/mcpsse/mcpsse/internal/wrapping"
)

// New returns a backend that serves server, and implements all of package
// backend's optional interfaces. At the first request it adds one receiving
// middleware to server, outside those that it has by then. It panics if server is nil.
//
// A wrapper around the result needs a method Unwrap() backend.Handler, through
// which the transport finds those interfaces.
func New(server *mcp.Server) backend.Handler {
	if server == nil {
		panic("gosdk: the server is nil")
	}
	h := &host{server: server}
	return &adapter{pick: func(*http.Request) *host { return h }, revisions: h.probe().revisions}
}

// NewFunc is [New] with a server chosen by the request, as in
// [mcp.NewStreamableHTTPHandler]. A nil server refuses the request with 400.
//
// getServer is called when a replica takes up a session, so it must choose alike
// for all of that session's requests; and up to twice for a request without one.
func NewFunc(getServer func(*http.Request) *mcp.Server) backend.Handler {
	hosts := &hostCache{}
	return &adapter{
		pick:      func(r *http.Request) *host { return hosts.get(getServer(r)) },
		revisions: mcp.SupportedProtocolVersions(),
	}
}

type adapter struct {
	pick        func(*http.Request) *host // nil if there is no server for the request
	revisions   []string
	hasAttached atomic.Bool

	mu      sync.RWMutex
	tenants shrinking.Map[backend.Session, *tenant]
}

var (
	_ backend.SessionKeeper  = (*adapter)(nil)
	_ backend.OwnerNamer     = (*adapter)(nil)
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
		t := a.tenant(req.Session)
		if t == nil {
			return nil, a.unknownSession(ctx)
		}
		return t.handle(ctx, req)
	}
	h := a.pick(req.HTTP)
	if h == nil {
		return nil, errNoServer
	}
	// A shared connection would keep the identity of the first client to use it.
	l, err := h.connect(nil, nil)
	if err != nil {
		return nil, err
	}
	defer l.sdk.Close() //nolint:errcheck // it reports only our own Close, which cannot fail
	if req.ID == nil {
		l.notifyAndWait(ctx, req)
		return nil, nil
	}
	return l.call(ctx, req)
}

// unknownSession returns the error for a session that is not attached. It has
// been detached, or else a wrapper has hidden Attach from the transport.
func (a *adapter) unknownSession(ctx context.Context) error {
	switch {
	case !a.hasAttached.Load():
		return wrapping.ErrNotAttached
	case ctx.Err() != nil:
		return backend.ErrClosed
	}
	return fmt.Errorf("%w, or else %w", backend.ErrClosed, wrapping.ErrNotAttached) // the adapter may serve two stacks
}

func (a *adapter) tenant(s backend.Session) *tenant {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.tenants.Get(s)
}

func (a *adapter) Attach(r *http.Request, s backend.Session) error {
	h := a.pick(r)
	if h == nil {
		return errNoServer
	}
	t := &tenant{host: h, session: s}
	t.token.Store(auth.TokenInfoFromContext(r.Context()))
	if _, err := t.sync(false); err != nil {
		t.leave()
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tenants.Set(s, t)
	a.hasAttached.Store(true)
	return nil
}

func (a *adapter) Sync(s backend.Session) {
	if t := a.tenant(s); t != nil {
		_, _ = t.sync(false) // the session's next request tries again, and reports it
	}
}

func (a *adapter) Detach(s backend.Session) {
	a.mu.Lock()
	t := a.tenants.Get(s)
	a.tenants.Delete(s)
	a.mu.Unlock()
	if t != nil {
		t.leave()
	}
}

func (a *adapter) Owner(r *http.Request) string {
	if token := auth.TokenInfoFromContext(r.Context()); token != nil {
		return token.UserID
	}
	return ""
}

// Revisions leaves out any that a newer SDK speaks and the transport does not.
func (a *adapter) Revisions() []string {
	return slices.DeleteFunc(slices.Clone(a.revisions), func(name string) bool { return !isKnownRevision(name) })
}

func isKnownRevision(name string) bool {
	_, ok := protocol.Lookup(name)
	return ok
}

func (a *adapter) ParamHeaders(r *http.Request, tool string) map[string][]string {
	if h := a.pick(r); h != nil {
		return h.paramHeaders(r, tool)
	}
	return nil
}
