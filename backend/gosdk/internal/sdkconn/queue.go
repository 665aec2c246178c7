package sdkconn

import (
	"context"
	"sync"
	"sync/atomic"

	sdkrpc "github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// queue holds the messages that wait for a notification's handler. The SDK would
// queue them too, but its queue has no bound and cannot be emptied. So the SDK
// gets one notification at a time, and nothing else until it is done with that one.
type queue struct {
	inbox

	current atomic.Pointer[notification] // the one that the SDK has
	handled chan struct{}                // gets a value when the SDK answers the barrier

	mu      sync.Mutex
	running bool // a goroutine is in drain
	waiting []queued
}

// queued is a call's message, or a notification's.
type queued struct {
	message      *sdkrpc.Request
	notification *notification // nil for a call
}

type notification struct {
	ctx   context.Context // has the values of the POST, and ends the handler's context
	extra mcp.RequestExtra
	done  func() // called once the SDK has handled it, or it has been dropped
}

// barrierID is the id of a request that is sent after each notification. Its response shows that
// the SDK has finished with the notification, even if the SDK could not decode it and dropped it
// silently. The request is a server/discover without a revision, which the SDK refuses before any
// middleware runs and does not log.
var barrierID, _ = sdkrpc.MakeID("mcpsse-barrier")

// maxCancelBacklog is the queue length at which further cancellations are dropped. They need a
// bound here because the transport never refuses one. Dropping is safe because the transport has
// already cancelled the call's context.
const maxCancelBacklog = 64

func (q *queue) addNotification(ctx context.Context, req *backend.Request, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	n := &notification{ctx: ctx, extra: extraOf(ctx, req), done: func() { cancel(); done() }}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, queued{&sdkrpc.Request{Method: req.Method, Params: req.Params, Extra: &n.extra}, n})
	if !q.running {
		q.running = true
		go q.drain()
	}
}

// deferCall queues a call if a notification is ahead of it, and reports whether it did.
func (q *queue) deferCall(message *sdkrpc.Request) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.running {
		q.waiting = append(q.waiting, queued{message: message})
	}
	return q.running
}

func (q *queue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting)
}

func (q *queue) pop() (next queued, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.running, q.waiting = false, nil
		return queued{}, false
	}
	next, q.waiting[0] = q.waiting[0], queued{}
	q.waiting = q.waiting[1:]
	return next, true
}

// drain runs until the queue is empty. Once the connection has closed, it drops what
// is left and waits for no handler.
func (q *queue) drain() {
	for next, ok := q.pop(); ok; next, ok = q.pop() {
		select {
		case <-q.closed:
		default:
			q.forward(next)
		}
		if next.notification != nil {
			next.notification.done()
		}
	}
}

// forward hands the SDK a message, and waits until it is ready for the next.
// Delivery fails only when the connection closes, which ends every wait.
func (q *queue) forward(next queued) {
	ctx := context.Background()
	q.current.Store(next.notification)
	if q.deliver(ctx, next.message) != nil || next.notification == nil {
		return
	}
	_ = q.deliver(ctx, &sdkrpc.Request{ID: barrierID, Method: protocol.MethodDiscover})
	select {
	case <-q.handled:
		q.current.Store(nil)
		*next.message = sdkrpc.Request{} // The SDK's queue still points to it, and would keep the whole POST alive.
	case <-q.closed: // Keep current, because a handler that has not started yet will look for it.
	}
}

// serveNotification runs the handlers of a message that is not a call. They get the SDK's context,
// which also has the values of the notification's context and ends when that does.
func (q *queue) serveNotification(sdk context.Context, method string, req mcp.Request, next mcp.MethodHandler) (mcp.Result, error) {
	n := q.current.Load()
	if n == nil || req.GetExtra() != &n.extra {
		return next(sdk, method, req)
	}
	ctx, cancel := context.WithCancel(&notificationContext{Context: sdk, values: n.ctx})
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	return next(ctx, method, req)
}

// notificationContext is the SDK's context, with the values of the POST that carried the
// notification.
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
