package gosdk

import (
	"context"
	"runtime"
	"sync"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// notifications carry the context values of each notification past the SDK's
// queue. A notification has no id, so it is known by its RequestExtra; weakly,
// because the SDK drops one that it cannot decode and tells no one.
type notifications struct {
	mu     sync.Mutex
	values map[weak.Pointer[mcp.RequestExtra]]context.Context
}

func (n *notifications) add(ctx context.Context, extra *mcp.RequestExtra) {
	// A cleanup must not reach its object, and n does: it is part of a link, whose
	// SDK connection keeps the last message in its queue.
	key := weak.Make(extra)
	runtime.AddCleanup(extra, func(owner weak.Pointer[notifications]) {
		if alive := owner.Value(); alive != nil {
			alive.take(key)
		}
	}, weak.Make(n))
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.values == nil {
		n.values = map[weak.Pointer[mcp.RequestExtra]]context.Context{}
	}
	n.values[key] = context.WithoutCancel(ctx)
}

func (n *notifications) take(key weak.Pointer[mcp.RequestExtra]) context.Context {
	n.mu.Lock()
	defer n.mu.Unlock()
	values := n.values[key]
	if delete(n.values, key); len(n.values) == 0 {
		n.values = nil // most sessions get one notification in all
	}
	return values
}

// join adds a notification's values to the SDK's context, which lasts as long as the handler.
func (n *notifications) join(sdk context.Context, extra *mcp.RequestExtra) context.Context {
	if values := n.take(weak.Make(extra)); values != nil {
		return &notificationContext{Context: sdk, values: values}
	}
	return sdk
}

type notificationContext struct {
	context.Context
	values context.Context
}

func (c *notificationContext) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.values.Value(key)
}
