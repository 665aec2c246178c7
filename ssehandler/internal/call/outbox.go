package call

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/budget"
	"github.com/mcpsse/mcpsse/ssehandler/internal/lifecycle"
)

const (
	// outboxBytes is how much may wait in an outbox before put blocks.
	outboxBytes = 256 << 10
	// offerBytes is how much may wait before offer fails.
	offerBytes = 8 << 20
	// countedBytes is the size from which results and waiting messages count toward the budget.
	countedBytes = 16 << 10
	// slabBytes is the most that is allocated at once for messages to come.
	slabBytes = 64 << 10
)

var errAbandoned = errors.New("the client is gone and cannot resume")

// outbox carries the messages of one exchange to the one goroutine that writes them
// out. That goroutine takes all that is ready at once: a lone message leaves
// immediately, and a burst piles up meanwhile and shares one append or flush.
type outbox struct {
	request *budget.Lease // that of the POST

	mu        sync.Mutex    // guards the rest
	wake      chan struct{} // see ready
	contents  Output
	bytes     int           // of the messages in contents
	writing   int           // the bytes that were taken last, until they are written
	counted   int           // what lease holds for those and for contents
	lease     *budget.Lease // nil until there is enough to count
	added     int           // counts all messages ever added
	room      chan struct{} // closed by the next take; nil while no sender waits
	abandoned bool
	slab      []byte // what reserve has yet to hand out
	reserved  int    // what it has handed out
}

// Output is what an exchange has sent since it was last asked.
type Output struct {
	Messages [][]byte
	// Disconnect, if positive, asks to end the connection after the messages, with that retry hint.
	Disconnect time.Duration
	// Last says that every call is settled, and nothing follows but the responses.
	Last bool
}

// ready returns a channel of one slot, which is filled when there is something to
// take. It is made at the first wait, which a quick call never has.
func (o *outbox) ready() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.wake == nil {
		o.wake = make(chan struct{}, 1)
		if c := &o.contents; len(c.Messages) > 0 || c.Disconnect > 0 || c.Last {
			lifecycle.Wake(o.wake)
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
	for o.bytes >= outboxBytes && !o.contents.Last {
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

// offer adds a message without waiting, and reports false only if there is no room.
func (o *outbox) offer(message []byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bytes >= offerBytes {
		return false
	}
	_ = o.add(message) // it fails only if the exchange is finished or abandoned
	return true
}

// force adds a message, whether or not there is room.
func (o *outbox) force(message []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.add(message) // it fails only if the exchange is finished or abandoned
}

// count returns how many messages were ever added.
func (o *outbox) count() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.added
}

func (o *outbox) add(message []byte) error {
	if o.contents.Last {
		return backend.ErrClosed
	}
	if o.abandoned {
		return errAbandoned
	}
	if o.bytes == 0 {
		lifecycle.Wake(o.wake)
	}
	o.contents.Messages = append(o.contents.Messages, message)
	o.bytes += len(message)
	o.added++
	o.recount()
	return nil
}

// recount brings the lease up to date, in steps of countedBytes.
func (o *outbox) recount() {
	held := o.bytes + o.writing
	if held -= held % countedBytes; held == o.counted {
		return
	}
	if o.lease == nil {
		o.lease = o.request.Sibling()
	}
	o.counted = held
	o.lease.Resize(held)
}

// written says that the messages which were taken last are no longer needed.
func (o *outbox) written(output Output) {
	clear(output.Messages)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writing = 0
	o.recount()
}

func (o *outbox) disconnectAfter(retry time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.contents.Last {
		o.contents.Disconnect = retry
		lifecycle.Wake(o.wake)
	}
}

func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.contents.Last = true
	o.wakeSenders()
	lifecycle.Wake(o.wake)
}

// abandon refuses all messages from now on, and returns those that were waiting.
func (o *outbox) abandon() (unsent [][]byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	unsent, o.abandoned, o.contents.Messages = o.contents.Messages, true, nil
	o.makeRoom()
	o.writing = 0
	o.recount()
	return unsent
}

// hasOnlyResponses reports whether the calls are settled and have sent nothing else.
func (o *outbox) hasOnlyResponses() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.contents.Last && len(o.contents.Messages) == 0 && o.contents.Disconnect == 0
}

// take empties the outbox. It reuses the list of the output before, which the caller has done with.
func (o *outbox) take(before Output) Output {
	clear(before.Messages)
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := o.contents
	o.contents = Output{Messages: before.Messages[:0], Last: taken.Last}
	o.writing = o.bytes
	o.makeRoom()
	o.recount()
	return taken
}

func (o *outbox) makeRoom() {
	o.bytes = 0
	o.wakeSenders()
}

func (o *outbox) wakeSenders() {
	if o.room != nil {
		close(o.room)
		o.room = nil
	}
}
