package storetest

import (
	"bytes"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/store"
)

const (
	owner   = "alice"
	noLimit = 1 << 20
	// running is the id of the lease that [replica.call] takes.
	running = "running"
)

// replica is a handle on the store. Its lower-case methods are steps that must
// succeed, so only the test's own goroutine may call them.
type replica struct {
	store.Store
	t *testing.T
}

func newRecord(ttl time.Duration) store.Session {
	return store.Session{ID: protocol.NewSessionID("test", time.Now()), Owner: owner, TTL: ttl, Version: 1, Data: []byte("created")}
}

func (r replica) create(ttl time.Duration) store.Session {
	r.t.Helper()
	record := newRecord(ttl)
	require.NoError(r.t, r.Create(r.t.Context(), record, noLimit))
	return record
}

func (r replica) load(id string) store.Session {
	r.t.Helper()
	record, err := r.Load(r.t.Context(), id)
	require.NoError(r.t, err)
	return record
}

// update returns the record as it is now stored.
func (r replica) update(record store.Session) store.Session {
	r.t.Helper()
	require.NoError(r.t, r.Update(r.t.Context(), record))
	record.Version++
	return record
}

func (r replica) delete(id string) store.Session {
	r.t.Helper()
	record, err := r.Delete(r.t.Context(), id)
	require.NoError(r.t, err)
	return record
}

func (r replica) deleteExpired() []store.Session {
	r.t.Helper()
	records, err := r.DeleteExpired(r.t.Context())
	require.NoError(r.t, err)
	return records
}

// listening returns the listening stream of a new session.
func (r replica) listening() store.StreamID {
	r.t.Helper()
	return store.StreamID{Session: r.create(long).ID}
}

// call returns a named stream of a new session, with the lease [running] on it.
func (r replica) call() store.StreamID {
	r.t.Helper()
	stream := named(r.create(long).ID)
	r.lease(stream, running, long)
	return stream
}

func named(session string) store.StreamID { return store.StreamID{Session: session, Name: "call-1"} }

func (r replica) lease(stream store.StreamID, id string, ttl time.Duration) store.Receipt {
	r.t.Helper()
	receipt, err := r.Open(r.t.Context(), stream, store.Lease{ID: id, TTL: ttl})
	require.NoError(r.t, err)
	return receipt
}

func (r replica) append(stream store.StreamID, batch store.Batch) store.Receipt {
	r.t.Helper()
	receipt, err := r.Append(r.t.Context(), stream, batch)
	require.NoError(r.t, err)
	return receipt
}

// claim gives the holder a long TTL, unless the claim has one.
func (r replica) claim(stream store.StreamID, claim store.Claim) store.Hold {
	r.t.Helper()
	if claim.TTL == 0 {
		claim.TTL = long
	}
	hold, err := r.Claim(r.t.Context(), stream, claim)
	require.NoError(r.t, err)
	return hold
}

// hold claims a stream from its delivered mark.
func (r replica) hold(stream store.StreamID) store.Cursor {
	r.t.Helper()
	return r.claim(stream, store.Claim{}).Cursor
}

// holdWithoutTTL claims a stream for a reader that is no client.
func (r replica) holdWithoutTTL(stream store.StreamID) store.Cursor {
	r.t.Helper()
	hold, err := r.Claim(r.t.Context(), stream, store.Claim{})
	require.NoError(r.t, err)
	return hold.Cursor
}

func (r replica) since(cursor store.Cursor) store.Page {
	r.t.Helper()
	page, err := r.Since(r.t.Context(), cursor)
	require.NoError(r.t, err)
	return page
}

func (r replica) release(cursor store.Cursor) {
	r.t.Helper()
	require.NoError(r.t, r.Release(r.t.Context(), cursor))
}

// drain reads up to the end or a Disconnect and moves the cursor there. It
// returns the last page with the events of all, so that page size does not matter.
func (r replica) drain(cursor *store.Cursor) store.Page {
	r.t.Helper()
	var events []store.Event
	for {
		page := r.since(*cursor)
		for _, event := range page.Events {
			require.Greater(r.t, event.Seq, cursor.Seq, "events are in order and after the cursor")
			cursor.Seq = event.Seq
		}
		require.GreaterOrEqual(r.t, page.Next, cursor.Seq, "Next is not before the last event")
		cursor.Seq, events = page.Next, append(events, page.Events...)
		if !page.More || page.Disconnect > 0 {
			page.Events = events
			return page
		}
		require.NotEmpty(r.t, page.Events, "a page has an event if any is left")
		require.False(r.t, page.Finished, "a stream that goes on is not finished")
	}
}

// replay takes a stream over and reads all that is kept of it.
func (r replica) replay(stream store.StreamID) store.Page {
	r.t.Helper()
	cursor := r.claim(stream, store.Claim{Resume: true}).Cursor
	return r.drain(&cursor)
}

// race runs n steps at once, on a and b in turn, and returns their errors.
func race(n int, a, b replica, step func(i int, s store.Store) error) []error {
	errs, start := make([]error, n), make(chan struct{})
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() {
			<-start
			errs[i] = step(i, []replica{a, b}[i%2].Store)
		})
	}
	close(start)
	group.Wait()
	return errs
}

// winners returns the indexes of the steps that succeeded. The others must have failed with refusal.
func (t suite) winners(errs []error, refusal error) []int {
	t.Helper()
	var won []int
	for i, err := range errs {
		if err == nil {
			won = append(won, i)
		} else {
			require.ErrorIs(t, err, refusal)
		}
	}
	return won
}

// errorOf keeps the error of a call whose result does not matter.
func errorOf[T any](_ T, err error) error { return err }

func plain(events ...string) store.Batch { return leased("", events...) }

func leased(lease string, events ...string) store.Batch {
	batch := store.Batch{Lease: lease}
	for _, event := range events {
		batch.Events = append(batch.Events, []byte(event))
	}
	return batch
}

func final(lease string, events ...string) store.Batch {
	batch := leased(lease, events...)
	batch.Final = true
	return batch
}

// filler returns a batch of n events of the given size.
func filler(lease string, n, size int) store.Batch {
	batch := store.Batch{Lease: lease}
	for i := range n {
		batch.Events = append(batch.Events, bytes.Repeat([]byte{byte(i)}, size))
	}
	return batch
}

func texts(page store.Page) (all []string) {
	for _, event := range page.Events {
		all = append(all, string(event.Data))
	}
	return all
}

func numbers(page store.Page) (all []uint64) {
	for _, event := range page.Events {
		all = append(all, event.Seq)
	}
	return all
}

// span returns the numbers from first to last.
func span(first, last uint64) (all []uint64) {
	for n := first; n <= last; n++ {
		all = append(all, n)
	}
	return all
}

// binary returns every byte value, so it is not UTF-8 and holds any separator.
func binary() string {
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	return string(all)
}
