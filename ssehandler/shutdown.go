package ssehandler

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// lastWords is how long Shutdown, once out of time, lets the errors of the calls
// that it cut short take to reach the store and the clients.
const lastWords = 500 * time.Millisecond

// Drain sends listening clients to other replicas: their streams end with a retry
// hint, and so do any that open here later. Calls are still served. It lets a
// rolling restart empty its connections before [http.Server.Shutdown] closes them.
func (h *Handler) Drain() {
	h.load.draining.Store(true)
	for _, signal := range h.load.servers.Range {
		h.stop(signal.(*stopSignal))
	}
}

// Shutdown retires this replica and leaves stored sessions intact. New calls and
// sessions get 503, listening streams end with a retry hint, and running calls
// finish; their clients can still answer, cancel and resume meanwhile. If ctx
// ends first, the remaining calls fail and Shutdown returns the context's error,
// as it does if the backend is still detaching sessions then.
//
// [http.Server.Shutdown] alone ends listening streams too, but does not wait
// for a call whose client has disconnected.
func (h *Handler) Shutdown(ctx context.Context) error {
	h.load.refusing.Store(true)
	h.Drain()
	err := h.load.await(ctx)
	if err != nil {
		for _, c := range h.runningCalls() {
			c.abort(errShutDown)
		}
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
		defer cancel()
		_ = h.load.await(grace) // a backend that ignores its context is left behind
	}
	h.retire.Do(func() {
		h.cancel()
		h.sweeper.Stop()
		h.workers.dismiss(true)
		h.unsubscribe()
		for _, s := range h.sessions.all() {
			s.releaseInBackground()
		}
		for _, signal := range h.load.servers.Range {
			signal.(*stopSignal).handler.Store(nil)
		}
	})
	if err != nil {
		return err
	}
	return h.load.await(ctx)
}

func (h *Handler) runningCalls() []*call {
	h.load.mu.Lock()
	calls := slices.Clone(h.load.stateless)
	h.load.mu.Unlock()
	for _, s := range h.sessions.all() {
		s.mu.Lock()
		calls = append(calls, s.calls...)
		s.mu.Unlock()
	}
	return calls
}

func shuttingDown() *jsonrpc.Refusal { return unavailable("the server is shutting down: try again") }

// workload is what the handler is busy with, and whether it may take on more.
type workload struct {
	busy        atomic.Int64  // requests, calls and relays
	quiet       chan struct{} // one slot; filled when busy falls to zero while refusing
	refusing    atomic.Bool   // Shutdown has begun
	draining    atomic.Bool   // Drain has been called
	anyStopping atomic.Bool   // the handler, or one of its servers, is shutting down
	notifying   atomic.Int32  // notifications without a session that are with the backend
	servers     sync.Map      // *http.Server to *stopSignal

	mu        sync.Mutex
	stateless []*call // each knows its place
}

type stopSignal struct {
	once sync.Once
	c    chan struct{}
	// handler is nil after Shutdown. A server never forgets a func that was
	// registered with it, and must not keep a retired handler alive by that.
	handler atomic.Pointer[Handler]
}

func (l *workload) enter() { l.busy.Add(1) }

func (l *workload) leave() {
	if l.busy.Add(-1) == 0 && l.refusing.Load() {
		nudge(l.quiet)
	}
}

func (l *workload) await(ctx context.Context) error {
	for l.busy.Load() > 0 {
		select {
		case <-l.quiet:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	nudge(l.quiet) // for a second Shutdown that waits too
	return nil
}

func (l *workload) admitStateless(calls []call, limit int) *jsonrpc.Refusal {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.stateless)+len(calls) > limit {
		return unavailable("the server is running its most calls, %d (MaxStatelessCalls): try again", limit)
	}
	for i := range calls {
		calls[i].place, l.stateless = len(l.stateless), append(l.stateless, &calls[i])
	}
	return nil
}

func (l *workload) dismissStateless(c *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := len(l.stateless) - 1
	moved := l.stateless[last]
	l.stateless[c.place], moved.place = moved, c.place
	l.stateless = slices.Delete(l.stateless, last, last+1)
}

// stopping returns a channel that closes when the server of r, or the handler,
// begins to shut down. Every request asks, since a server tells only those who
// have registered before it begins.
func (h *Handler) stopping(r *http.Request) <-chan struct{} {
	server, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	if known, ok := h.load.servers.Load(server); ok {
		return known.(*stopSignal).c
	}
	known, raced := h.load.servers.LoadOrStore(server, &stopSignal{c: make(chan struct{})})
	signal := known.(*stopSignal)
	if server != nil && !raced && h.ctx.Err() == nil {
		signal.register(server, h)
	}
	if h.load.draining.Load() {
		h.stop(signal)
	}
	return signal.c
}

func (signal *stopSignal) register(server *http.Server, h *Handler) {
	signal.handler.Store(h)
	server.RegisterOnShutdown(func() {
		if h := signal.handler.Load(); h != nil {
			h.stop(signal)
		}
	})
}

// stop wakes the followers too, so that thousands of them need not all wait on the one channel.
func (h *Handler) stop(signal *stopSignal) {
	h.load.anyStopping.Store(true)
	signal.once.Do(func() {
		close(signal.c)
		for _, s := range h.sessions.all() {
			s.wakeAll()
		}
	})
}
