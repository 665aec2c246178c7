package ssehandler

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/store"
)

// relay moves an exchange's messages from its outbox to a stream in the store,
// and holds the lease meanwhile. Its goroutine ends when the responses are
// stored, when the stream is gone, or when the handler has shut down.
type relay struct {
	exchange *exchange
	stream   store.StreamID
	lease    string
	serial   uint64
	lagging  bool
}

// maxLagPause is the longest pause between two looks at a reader that lags.
const maxLagPause = 100 * time.Millisecond

func newRelay(x *exchange, stream string) *relay {
	return &relay{exchange: x, stream: x.session.stream(stream), lease: protocol.Random(8)}
}

// open takes the lease. Its note is the ids that are owed a response, one a line.
func (r *relay) open(ctx context.Context) (lagging bool, err error) {
	x := r.exchange
	ids := make([][]byte, len(x.calls))
	for i := range x.calls {
		ids[i] = x.calls[i].ID
	}
	receipt, err := x.h.store.Open(ctx, r.stream, store.Lease{ID: r.lease, TTL: leaseTTL, Note: bytes.Join(ids, []byte("\n"))})
	r.lagging = receipt.Lagging
	return r.lagging, err
}

// obituary is the batch that settles a lease whose replica has stopped renewing it.
func obituary(lease store.Lease) store.Batch {
	batch := store.Batch{Lease: lease.ID, Final: true}
	for id := range bytes.SplitSeq(lease.Note, []byte("\n")) {
		batch.Events = append(batch.Events, errorResponse(id, errReplicaDied))
	}
	return batch
}

func (r *relay) start() {
	s := r.exchange.session
	s.h.load.enter()
	s.mu.Lock()
	s.relays = append(s.relays, r.stream.Name)
	s.mu.Unlock()
	go func() {
		defer s.h.load.leave()
		if !r.run() {
			r.exchange.out.abandon()
			r.exchange.abort(errSessionEnded)
		}
		s.mu.Lock()
		s.relays = without(s.relays, r.stream.Name)
		s.mu.Unlock()
		if s.h.load.anyStopping.Load() {
			s.wake(r.stream.Name) // its reader may be staying only for this relay
		}
	}()
}

// isRelaying reports whether a call on this replica still owes the stream something.
func (s *session) isRelaying(stream string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.relays, stream)
}

// run reports whether the responses were stored.
func (r *relay) run() bool {
	x := r.exchange
	renewal := time.NewTimer(leaseRenewal)
	defer renewal.Stop()
	var taken parcel
	for due := false; ; {
		if !r.awaitReader() {
			return false
		}
		taken = x.out.take(taken)
		if len(taken.messages) > 0 || taken.disconnect > 0 || due {
			if !r.append(store.Batch{Events: taken.messages, Disconnect: taken.disconnect}) {
				return false
			}
			renewal.Reset(leaseRenewal)
		}
		if taken.last {
			return r.append(store.Batch{Events: x.responses(), Final: true})
		}
		select {
		case <-x.out.ready():
			due = false
		case <-renewal.C:
			due = true
		}
	}
}

// awaitReader waits while a connected reader is far behind. The outbox fills
// meanwhile, and that makes the call wait. The reader may be on another replica,
// and has megabytes to write before it matters, so looking beats signalling.
func (r *relay) awaitReader() bool {
	for pause := time.Millisecond; r.lagging; pause = min(2*pause, maxLagPause) {
		if !r.pause(pause) || !r.append(store.Batch{}) {
			return false
		}
	}
	return true
}

// append stores a batch, however long the store is down, unless there is no point any more.
func (r *relay) append(batch store.Batch) bool {
	h := r.exchange.h
	r.serial++
	batch.Lease, batch.Serial = r.lease, r.serial
	for began := time.Now(); ; {
		receipt, err := h.store.Append(h.ctx, r.stream, batch)
		if err == nil {
			r.lagging = receipt.Lagging
			return true
		}
		if errors.Is(err, store.ErrSettled) || errors.Is(err, store.ErrNoStream) {
			return false
		}
		r.exchange.session.noteFailure(err)
		if errors.Is(err, store.ErrNotFound) || time.Since(began) > h.options.SessionTTL || !r.pause(storeRetry) {
			return false
		}
	}
}

func (r *relay) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-r.exchange.h.ctx.Done():
		return false
	}
}
