// Package pending lets a backend that queues notifications keep them counted
// against the core's limits after its Handle method has returned.
package pending

import (
	"context"
	"sync"
	"sync/atomic"
)

type key struct{}

// entry is one notification. It is done when it has no holder left.
type entry struct {
	holders atomic.Int32
	done    func()
}

// Track returns the context for one notification. It calls done once release
// has been called, and so has the release func of every [Keep] on that context.
func Track(ctx context.Context, done func()) (_ context.Context, release func()) {
	e := &entry{done: done}
	return context.WithValue(ctx, key{}, e), e.hold()
}

// Keep keeps the notification of ctx counted until release is called, which may
// happen more than once. Call Keep before Handle returns.
func Keep(ctx context.Context) (release func()) {
	if e, ok := ctx.Value(key{}).(*entry); ok {
		return e.hold()
	}
	return func() {}
}

func (e *entry) hold() func() {
	e.holders.Add(1)
	return sync.OnceFunc(func() {
		if e.holders.Add(-1) == 0 {
			e.done()
		}
	})
}
