package gosdk

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync"
	"weak"

	sdkrpc "github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// host is what the adapter keeps for one server. As a context key it finds the
// link on which that server received a message.
type host struct {
	server  *mcp.Server
	install sync.Once

	probing sync.Once
	probed  probe
	params  sync.Map // tool name to *toolParams
}

// hostCache finds the host of a server without keeping either alive: a getServer
// may make a new server for every request. A server holds its host through the middleware.
type hostCache struct {
	mu    sync.Mutex
	hosts map[weak.Pointer[mcp.Server]]weak.Pointer[host]
}

func (c *hostCache) get(server *mcp.Server) *host {
	if server == nil {
		return nil
	}
	key := weak.Make(server)
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.hosts[key].Value(); h != nil {
		return h
	}
	h := &host{server: server}
	h.installMiddleware()
	if c.hosts == nil {
		c.hosts = map[weak.Pointer[mcp.Server]]weak.Pointer[host]{}
	}
	c.hosts[key] = weak.Make(h)
	runtime.AddCleanup(server, c.forget, key)
	return h
}

func (c *hostCache) forget(key weak.Pointer[mcp.Server]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.hosts, key)
}

func (h *host) installMiddleware() {
	h.install.Do(func() { h.server.AddReceivingMiddleware(h.middleware) })
}

// connect opens an SDK connection. Both arguments are nil for a request without a session.
func (h *host) connect(session backend.Session, state *mcp.ServerSessionState) (*link, error) {
	h.installMiddleware()
	l := newLink(session)
	var err error
	l.sdk, err = h.server.Connect(context.WithValue(context.Background(), h, l), l, &mcp.ServerSessionOptions{State: state})
	return l, err
}

// middleware runs on the SDK's goroutine for each message. It gives the handlers
// the transport's context in place of the connection's, and contains their panics.
func (h *host) middleware(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (result mcp.Result, err error) {
		l, ours := ctx.Value(h).(*link)
		if !ours {
			return next(ctx, method, req)
		}
		c := l.find(req)
		defer func() {
			if value := recover(); value != nil {
				result, err = nil, &sdkrpc.Error{Code: sdkrpc.CodeInternalError, Message: "internal error"}
				if c != nil {
					c.panicked = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
				} else { // nobody waits for a notification
					slog.ErrorContext(ctx, "mcpsse: panic", "in", method, "panic", value, "stack", string(debug.Stack()))
				}
			}
		}()
		if c == nil {
			return next(ctx, method, req)
		}
		if c.replay {
			return dispatch()(ctx, method, req) // the user's middlewares have passed it once already
		}
		var joined context.Context = &callContext{Context: c.ctx, sdk: context.WithoutCancel(ctx), call: c}
		if method == protocol.MethodListen { // ServerSession.Close cancels these, and waits
			var cancel context.CancelFunc
			joined, cancel = context.WithCancel(joined)
			defer cancel()
			defer context.AfterFunc(ctx, cancel)()
		}
		return next(joined, method, req)
	}
}

// callContext is the transport's context, with the values that the SDK needs.
type callContext struct {
	context.Context
	sdk  context.Context
	call *call
}

// callKey finds the call in whose course the SDK writes a message.
type callKey struct{}

func (c *callContext) Value(key any) any {
	if key == (callKey{}) {
		return c.call
	}
	if value := c.sdk.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}

// dispatch returns the SDK's own method handler, without any user's middleware.
// It serves the server of whichever session a request names, so that of a blank
// server does for all.
var dispatch = sync.OnceValue(func() (inner mcp.MethodHandler) {
	mcp.NewServer(&mcp.Implementation{Name: "blank"}, nil).AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		inner = next
		return next
	})
	return inner
})
