package gosdk

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"

	sdkrpc "github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/internal/protocol"
)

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
				if c != nil && !c.replay && c.ctx.Err() == nil {
					c.panicked = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
				} else { // nobody waits for the outcome, and would log it
					slog.ErrorContext(ctx, "mcpsse: panic", "in", method, "panic", value, "stack", string(debug.Stack()))
				}
			}
		}()
		switch {
		case c == nil:
			return l.serveNotification(ctx, method, req, next)
		case c.replay:
			return dispatch()(ctx, method, req) // the user's middlewares have passed it once already
		}
		return c.serve(ctx, method, req, next)
	}
}

// serve runs the handlers of a call. Its context argument is the SDK's.
func (c *call) serve(sdk context.Context, method string, req mcp.Request, next mcp.MethodHandler) (mcp.Result, error) {
	if err := c.ctx.Err(); err != nil {
		return nil, err // cancelled while it waited behind a notification
	}
	var ctx context.Context = &callContext{Context: c.ctx, sdk: context.WithoutCancel(sdk), call: c}
	if deadline, ok := sdk.Deadline(); ok { // set by a middleware that was added after this one
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	if method == protocol.MethodListen { // ServerSession.Close cancels these, and waits
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(sdk, cancel)()
	}
	return next(ctx, method, req)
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
	blankServer().AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		inner = next
		return next
	})
	return inner
})
