package ssehandler

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mcpsse/mcpsse/backend"
)

const (
	// outboxBytes is how far a call may run ahead of whoever empties its outbox.
	outboxBytes = 256 << 10
	// offerBytes is the same for a sender that may not wait.
	offerBytes = 8 << 20
	// slabBytes is the most that is allocated at once for messages to come.
	slabBytes = 64 << 10
)

var errAbandoned = errors.New("the client is gone and cannot resume")

// outbox carries the messages of one exchange to a single taker, who gets all
// that is ready at once. That is what merges appends and flushes: a lone message
// leaves immediately, and a burst piles up while the taker is busy.
type outbox struct {
	mu        sync.Mutex    // guards the rest
	wake      chan struct{} // see ready
	contents  parcel
	bytes     int
	added     int
	room      chan struct{} // closed by the next take; nil while no sender waits
	abandoned bool
	slab      []byte // what reserve has yet to hand out
	reserved  int    // what it has handed out
}

// parcel is what an outbox holds at one moment.
type parcel struct {
	messages   [][]byte
	disconnect time.Duration
	last       bool // every call is settled, and nothing follows but the responses
}

// ready returns a channel of one slot, which is filled when there is something to
// take. It is made at the first wait, which a quick call never has.
func (o *outbox) ready() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.wake == nil {
		o.wake = make(chan struct{}, 1)
		if c := &o.contents; len(c.messages) > 0 || c.disconnect > 0 || c.last {
			nudge(o.wake)
		}
	}
	return o.wake
}

// reserve returns room to encode a message in. A call that sends many gets them
// from shared slabs, which grow slowly, so that little of them goes unused.
func (o *outbox) reserve(size int) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if size > len(o.slab) {
		if size > slabBytes/8 {
			return make([]byte, 0, size)
		}
		o.slab = make([]byte, max(size, min(o.reserved/8, slabBytes)))
	}
	room := o.slab[:0:size]
	o.slab, o.reserved = o.slab[size:], o.reserved+size
	return room
}

// put adds a message, and waits for room if need be.
func (o *outbox) put(ctx context.Context, message []byte) error {
	o.mu.Lock()
	for o.bytes >= outboxBytes && !o.contents.last {
		if o.room == nil {
			o.room = make(chan struct{})
		}
		room := o.room
		o.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		}
		o.mu.Lock()
	}
	defer o.mu.Unlock()
	return o.add(message)
}

// offer adds a message without waiting, and reports false if there is no room.
func (o *outbox) offer(message []byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bytes >= offerBytes {
		return false
	}
	_ = o.add(message) // whoever has had the response wants no more
	return true
}

// force adds a message, whether or not there is room.
func (o *outbox) force(message []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.add(message) // whoever has had the response wants no more
}

// count returns how many messages were ever added.
func (o *outbox) count() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.added
}

func (o *outbox) add(message []byte) error {
	if o.contents.last {
		return backend.ErrClosed
	}
	if o.abandoned {
		return errAbandoned
	}
	if o.bytes == 0 {
		nudge(o.wake)
	}
	o.contents.messages = append(o.contents.messages, message)
	o.bytes += len(message)
	o.added++
	return nil
}

func (o *outbox) disconnectAfter(retry time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.contents.last {
		o.contents.disconnect = retry
		nudge(o.wake)
	}
}

func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.contents.last = true
	o.makeRoom()
	nudge(o.wake)
}

// abandon refuses all messages from now on, and returns those that were waiting.
func (o *outbox) abandon() (unsent [][]byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	unsent, o.abandoned, o.contents.messages = o.contents.messages, true, nil
	o.makeRoom()
	return unsent
}

// onlyResponses reports whether the calls are settled and have sent nothing else.
func (o *outbox) onlyResponses() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.contents.last && len(o.contents.messages) == 0 && o.contents.disconnect == 0
}

// take empties the outbox. It goes on in the list of the parcel before, which the taker has done with.
func (o *outbox) take(before parcel) parcel {
	clear(before.messages)
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := o.contents
	o.contents = parcel{messages: before.messages[:0], last: taken.last}
	o.makeRoom()
	return taken
}

func (o *outbox) makeRoom() {
	o.bytes = 0
	if o.room != nil {
		close(o.room)
		o.room = nil
	}
}
