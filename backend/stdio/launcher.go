package stdio

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/stdio/internal/child"
	"github.com/mcpsse/mcpsse/backend/stdio/internal/pool"
)

// launcher starts the children that serve clients.
type launcher struct {
	pool    *pool.Pool
	options Options
}

// start starts a child for the caller of ctx, and for s unless that is nil.
func (l *launcher) start(ctx context.Context, s backend.Session) (*pool.Member, error) {
	return l.pool.Start(ctx, namedCaller(ctx), child.Config{Session: s, MaxLineBytes: l.options.MaxLineBytes, Logger: l.options.Logger})
}

// expectAnswer stops a new child, which fails its calls, unless answered is called within StartTimeout.
func (l *launcher) expectAnswer(c *child.Child) (answered func() bool) {
	timeout := l.options.StartTimeout
	return time.AfterFunc(timeout, func() { c.Stop(errNoAnswer(timeout)) }).Stop
}

func errNoAnswer(timeout time.Duration) error {
	return fmt.Errorf("gave no answer within %v (StartTimeout)", timeout)
}

// namedCaller takes a caller without an id for an anonymous one. Nothing tells it from
// the others, so its credentials must not be in a child that they share.
func namedCaller(ctx context.Context) *backend.Caller {
	if caller := backend.CallerFrom(ctx); caller != nil && caller.ID != "" {
		return caller
	}
	return nil
}

// forward gives a child a client's request or notification.
func forward(ctx context.Context, c *child.Child, req *backend.Request) (json.RawMessage, error) {
	if req.ID == nil {
		return nil, c.Notify(ctx, req.Method, req.Params)
	}
	return c.Call(ctx, req)
}
