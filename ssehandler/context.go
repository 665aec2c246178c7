package ssehandler

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/wrapping"
)

// callContext is [context.WithCancelCause] over [context.WithoutCancel]: a call keeps
// the values of its request but not its end, for which each generation has its own
// rule. That pair is made only when someone waits for the end or finds that it has come.
type callContext struct {
	request context.Context
	base    *backend.Request
	ended   atomic.Bool
	made    atomic.Bool // full is set

	mu    sync.Mutex // guards the rest, and writes to the above
	cause error
	full  context.Context
	stop  context.CancelCauseFunc
}

// cancel is the [context.CancelCauseFunc].
func (c *callContext) cancel(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended.Swap(true) {
		return
	}
	if c.cause = cause; c.stop != nil {
		c.stop(cause)
	}
}

func (c *callContext) materialize() context.Context {
	if c.made.Load() {
		return c.full
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.full == nil {
		if c.full, c.stop = context.WithCancelCause(context.WithoutCancel(c.request)); c.ended.Load() {
			c.stop(c.cause)
		}
		c.made.Store(true)
	}
	return c.full
}

// String keeps package fmt from reading the fields, which change.
func (c *callContext) String() string { return fmt.Sprint(c.materialize()) }

func (*callContext) Deadline() (time.Time, bool) { return time.Time{}, false }

func (c *callContext) Done() <-chan struct{} { return c.materialize().Done() }

func (c *callContext) Err() error {
	if !c.ended.Load() {
		return nil
	}
	return c.materialize().Err()
}

// Value also serves package context, which looks for its own type after Done or a failed Err.
func (c *callContext) Value(key any) any {
	if key == (wrapping.BaseKey{}) {
		return c.base
	}
	if c.made.Load() {
		return c.full.Value(key)
	}
	return c.request.Value(key)
}
