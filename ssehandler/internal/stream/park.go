package stream

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/internal/sse"
	"github.com/mcpsse/mcpsse/ssehandler/internal/lifecycle"
)

// lastWriteTime is how long the connection of a parked reader may outlast the replica.
const lastWriteTime = 500 * time.Millisecond

// parkedReader is a reader that has left its handler, and with that net/http's two goroutines
// and its buffers. One small goroutine waits for the client to hang up. The reader
// itself has none while it waits, so its stack is freed after each piece of work.
type parkedReader struct {
	reader *Reader
	socket net.Conn
	// wakes counts the pending wake-ups. It never returns to zero once the reader has closed.
	wakes atomic.Int64
	gone  atomic.Bool // the client has hung up
}

// canPark refuses a request that has a deadline, because its context means nothing once the handler has returned.
func canPark(w http.ResponseWriter, r *http.Request) bool {
	_, timed := r.Context().Deadline()
	return r.Method == http.MethodGet && !timed && sse.CanHijack(w, r)
}

// park lets the reader go on without its handler. If that fails, the reader stays as it is for good.
func (r *Reader) park() bool {
	r.conn.parkable = false
	socket := r.conn.Hijack()
	if socket == nil {
		return false
	}
	r.conn.ctx = context.WithoutCancel(r.conn.ctx)
	r.config.Replica.BeginWork() // the HTTP server no longer waits for this connection, so the handler's shutdown must
	p := &parkedReader{reader: r, socket: socket}
	r.watcher.Redirect(p.wake)
	p.wake() // for a change that came just before
	go p.awaitHangUp()
	return true
}

// awaitHangUp also ends when the reader closes the connection. If a client sends
// anything, it gives up as net/http does, and leaves it to the next write to fail.
func (p *parkedReader) awaitHangUp() {
	if _, err := p.socket.Read(make([]byte, 1)); err != nil {
		p.gone.Store(true)
		p.wake()
	}
}

// wake starts run, or makes it go round once more.
func (p *parkedReader) wake() {
	if p.wakes.Add(1) == 1 {
		go p.run()
	}
	if p.reader.config.Replica.Reached(lifecycle.Retired) { // closing the HTTP server would not end a stalled write
		time.AfterFunc(lastWriteTime, func() { _ = p.socket.Close() })
	}
}

func (p *parkedReader) run() {
	r := p.reader
	for wakes := p.wakes.Load(); wakes > 0; wakes = p.wakes.Add(-wakes) {
		open := false // stands if the store panics
		r.config.Observer.Guard("a parked stream", func() { open = !p.gone.Load() && r.readOrKeepAlive() })
		if !open {
			r.config.Observer.Guard("a parked stream", r.disconnect)
			r.config.Replica.EndWork()
			return
		}
	}
}
