package gosdk

import (
	"context"
	"sync"
	"sync/atomic"

	sdkrpc "github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/pending"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// queue holds the messages that wait for a notification's handler. The SDK would
// queue them too, but its queue has no bound and cannot be emptied. So the SDK
// gets one notification at a time, and nothing else until it is done with that one.
type queue struct {
	current atomic.Pointer[notification] // the one that the SDK has
	handled chan struct{}                // gets a value when the SDK answers the barrier

	mu      sync.Mutex
	running bool // a goroutine is in link.drain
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

// barrierID is the id of the request that follows each notification. Its answer
// shows that the SDK is done with the notification, even with one that it could
// not decode and dropped in silence. The request is a server/discover without a
// revision, which the SDK refuses before any middleware and does not log.
var barrierID, _ = sdkrpc.MakeID("mcpsse-barrier")

// maxCancelBacklog is the length of a queue from which on cancellations are dropped.
// The transport never refuses one, and has already ended the call's context.
const maxCancelBacklog = 64

// notify does not wait for the handler, which may itself be waiting for the
// client. The notification counts against the transport's limit until it is done.
func (l *link) notify(ctx context.Context, req *backend.Request) {
	if req.Method == protocol.MethodCancelled && l.queue.length() >= maxCancelBacklog {
		return
	}
	l.enqueueNotification(context.WithoutCancel(ctx), req, pending.Keep(ctx))
}

// notifyAndWait is for a link that ends with the POST. The handler's context ends with ctx.
func (l *link) notifyAndWait(ctx context.Context, req *backend.Request) {
	done := make(chan struct{})
	l.enqueueNotification(ctx, req, func() { close(done) })
	<-done
}

func (l *link) enqueueNotification(ctx context.Context, req *backend.Request, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	n := &notification{ctx: ctx, extra: extraOf(ctx, req), done: func() { cancel(); done() }}
	q := &l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, queued{&sdkrpc.Request{Method: req.Method, Params: req.Params, Extra: &n.extra}, n})
	if !q.running {
		q.running = true
		go l.drain()
	}
}

// holdBack queues a call if a notification is ahead of it, and reports whether it did.
func (q *queue) holdBack(message *sdkrpc.Request) bool {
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

// drain runs until the queue is empty. Once the link has closed, it drops what
// is left and waits for no handler.
func (l *link) drain() {
	for next, ok := l.queue.pop(); ok; next, ok = l.queue.pop() {
		select {
		case <-l.closed:
		default:
			l.forward(next)
		}
		if next.notification != nil {
			next.notification.done()
		}
	}
}

// forward hands the SDK a message, and waits until it is ready for the next.
// Delivery fails only when the link closes, which ends every wait.
func (l *link) forward(next queued) {
	ctx := context.Background()
	l.queue.current.Store(next.notification)
	if l.deliver(ctx, next.message) != nil || next.notification == nil {
		return
	}
	_ = l.deliver(ctx, &sdkrpc.Request{ID: barrierID, Method: protocol.MethodDiscover})
	select {
	case <-l.queue.handled:
		l.queue.current.Store(nil)
	case <-l.closed: // the handler may have yet to start, and to look for its notification
	}
}

// serveNotification runs the handlers of a message that is not a call of this
// link. They get the SDK's context, with the values and the end of the notification's.
func (l *link) serveNotification(sdk context.Context, method string, req mcp.Request, next mcp.MethodHandler) (mcp.Result, error) {
	n := l.queue.current.Load()
	if n == nil || req.GetExtra() != &n.extra {
		return next(sdk, method, req)
	}
	ctx, cancel := context.WithCancel(&notificationContext{Context: sdk, values: n.ctx})
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	return next(ctx, method, req)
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
