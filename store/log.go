package store

import (
	"context"
	"time"
)

// Log keeps an append-only list of events for each stream, numbered from 1. It
// is also the queue: senders append, and the one connection that holds a stream
// reads what lies past its cursor.
//
// A store bounds the bytes of a stream by evicting its oldest events, and so
// the delivered ones first. Final events have a bound of their own, which makes
// a response outlast the messages before it. The newest event of either sort
// stays whatever its size, and an append under a lease evicts nothing that a
// live holder has yet to read.
type Log interface {
	// Open takes a lease on a stream for one running call, and creates the
	// stream if it is new. For a lease that is open already, it only renews.
	Open(ctx context.Context, stream StreamID, lease Lease) (Receipt, error)
	// Append adds a batch to the end of a stream and signals StreamChanged.
	Append(ctx context.Context, stream StreamID, batch Batch) (Receipt, error)
	// AppendAll adds one event to the listening stream of each session for which
	// want, which does not call the store, returns true.
	AppendAll(ctx context.Context, data []byte, want func(Session) bool) error
	// Claim makes the caller the holder of a stream: it raises the epoch, and
	// signals StreamChanged to the former holder. With ErrAhead nothing changes.
	Claim(ctx context.Context, stream StreamID, claim Claim) (Hold, error)
	// Since returns the next events after the cursor, marks them delivered and
	// renews the hold. It returns ErrReplaced if the cursor's epoch has passed.
	Since(ctx context.Context, cursor Cursor) (Page, error)
	// Release gives up the hold, and sets the delivered mark back to the cursor
	// for events that were read but not sent. For a past epoch it does nothing.
	Release(ctx context.Context, cursor Cursor) error
}

// Lease says that a call is running and still owes its stream a final batch. A
// named stream is finished when it has no lease left. The store keeps it for a
// while after that, or after its last lease has lapsed.
type Lease struct {
	ID string
	// TTL is how long the lease lasts after Open or an Append under it. A lapsed
	// lease still accepts batches; it is up to the holder to settle it.
	TTL time.Duration
	// Note is opaque. It tells the holder what to append if the lease lapses.
	Note []byte
}

// Batch is what one Append adds, whole or not at all.
type Batch struct {
	// Events may be empty, and so may each of them.
	Events [][]byte
	// Lease is the id of the lease to renew, and "" for a plain append to the
	// listening stream. If it is not open, Append returns ErrSettled.
	Lease string
	// Serial makes a batch under a lease safe to repeat: unless it is zero, a
	// batch whose Serial is not above the last one only renews the lease.
	Serial uint64
	// Final settles the lease, so only the first final batch counts.
	Final bool
	// Disconnect, if positive, asks the present holder to stop after this batch,
	// and to advise its client to come back after that long.
	Disconnect time.Duration
}

// Receipt is the state after an Open or an Append.
type Receipt struct {
	// Lagging means that the stream has a live holder with a quarter or more of
	// the stream's bound unread. A sender that can wait does so, and asks again
	// with an empty batch.
	Lagging bool
}

// Claim says how a holder begins.
type Claim struct {
	// Resume begins after the event numbered After. Without it, the holder
	// begins after the last delivered event.
	Resume bool
	After  uint64
	// Prime appends an empty event, which evicts nothing unread, unless the stream is finished.
	Prime bool
	// TTL is how long the holder counts as live after Claim or Since. It is zero
	// for a reader that is no client, whose reads do not keep the session alive.
	TTL time.Duration
}

// Hold is the result of a Claim.
type Hold struct {
	Cursor Cursor
	// Last is the number of the stream's last event before the claim.
	Last     uint64
	Finished bool
}

// Cursor is a holder's position in its stream.
type Cursor struct {
	Stream StreamID
	Epoch  uint64
	// Seq is the number of the last event that the holder has dealt with.
	Seq uint64
}

// Event is one entry of a stream.
type Event struct {
	Seq  uint64
	Data []byte
}

// Page is the result of Since.
type Page struct {
	// Events are in order. The store picks how many, and at least one if any is left.
	Events []Event
	// Next is the cursor's next Seq. Numbers up to it that Events lacks were evicted.
	Next uint64
	// More says that the stream goes on past Next.
	More bool
	// Finished says that the stream ends at Next for good.
	Finished bool
	// Disconnect is that of a batch which ends at Next.
	Disconnect time.Duration
	// Leases counts the stream's open leases, and Lapsed lists those whose time is up.
	Leases int
	Lapsed []Lease
	// Version is the session's, so a holder learns of a change without a signal.
	Version uint64
}
