package stream

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/ssehandler/internal/session"
	"github.com/mcpsse/mcpsse/store"
)

// This file has what writers and readers keep in mind for a store that can lose acknowledged writes.

const (
	// confirmDelay outlasts the time for which an old primary takes writes after a planned failover.
	confirmDelay = 6 * time.Second
	// absenceWindow is how long the writer of a response that no client has read goes on asking whether it is still stored.
	absenceWindow = 5 * time.Minute
	// maxUnread is about how many writers on a replica may be asking after unread responses at a time.
	maxUnread = 10_000
	// repeatWindow is how long after a rollback a call that has had its response may be given another.
	repeatWindow = 30 * time.Second
	// maxResponses is how many responses a connection remembers.
	maxResponses = 1024
)

var (
	errResponseLost = &jsonrpc.Refusal{Code: jsonrpc.CodeInternal, Message: "the call has ended, but the store has lost its response"}
	errCallLost     = &jsonrpc.Refusal{Code: jsonrpc.CodeInternal, Message: "the store has restarted or failed over, and has lost the call"}
)

// confirmLater asks the store, a while after a final batch with that mark, whether it
// still has it, and calls repair if not. No later append would find out. It
// holds no goroutine meanwhile, and gives up when the replica releases the session.
func confirmLater(log store.Log, s *session.Session, stream store.StreamID, lease, mark string, repair func()) {
	if mark == "" {
		return
	}
	c := &confirmation{log: log, session: s, stream: stream, batch: store.Batch{Lease: lease, Mark: mark}, repair: repair}
	time.AfterFunc(confirmDelay, c.ask)
}

// confirmUntilRead is confirmLater for the responses on a listening stream, where an event id names no call.
// It asks again for as long as the client stays away, up to absenceWindow.
func (w *Writer) confirmUntilRead() {
	if w.mark == "" {
		return
	}
	c := &confirmation{log: w.config.Log, session: w.session, stream: w.stream, batch: store.Batch{Mark: w.mark}, repair: w.failLostResponses}
	ended, unread := time.Now(), &w.config.unread
	c.onUnread = func() {
		if time.Since(ended) < absenceWindow && unread.Load() < maxUnread {
			unread.Add(1)
			time.AfterFunc(confirmDelay, func() {
				unread.Add(-1)
				c.ask()
			})
		}
	}
	time.AfterFunc(confirmDelay, c.ask)
}

// confirmation asks the store whether it still has the writes that a mark stands for.
type confirmation struct {
	log      store.Log
	session  *session.Session
	stream   store.StreamID
	batch    store.Batch // has the mark, and no events
	repair   func()      // is called if the writes are lost
	onUnread func()      // if set, is called if they are stored but the stream has unread events
}

// ask tries again for as long as the store is down.
func (c *confirmation) ask() {
	if c.session.IsReleased() {
		return
	}
	switch receipt, err := c.log.Append(c.session.Context(), c.stream, c.batch); {
	case errors.Is(err, store.ErrRolledBack):
		c.repair()
	case err != nil && !isGone(err):
		time.AfterFunc(2*RetryPause, c.ask)
	case receipt.Unread && c.onUnread != nil:
		c.onUnread()
	}
}

// isGone reports whether the store says that a lease, its stream or its session is no more.
func isGone(err error) bool {
	return errors.Is(err, store.ErrSettled) || errors.Is(err, store.ErrNoStream) || errors.Is(err, store.ErrNotFound)
}

// responses keeps one connection from carrying two responses to a request. If
// the store loses the first after it was read, the call's lease is open again.
type responses struct {
	written []response // the latest, oldest first
	lost    []response // those that the store has lost
	until   time.Time  // when lost no longer counts, since a client may use an id again
}

type response struct {
	id  string
	seq uint64
}

// lastKept returns the number up to which the events that a reader has had are surely still stored.
// A page tells only of the latest rollback. If that lies ahead of the reader, and the page
// does not go on where the reader stands, an earlier one may have taken any of them.
func lastKept(page *store.Page, cursor uint64) uint64 {
	if page.Kept > cursor && (len(page.Events) == 0 || page.Events[0].Seq != cursor+1) {
		return 0
	}
	return page.Kept
}

// rollBack notes that the store has lost the events after the one numbered kept.
func (r *responses) rollBack(kept uint64, now time.Time) {
	if now.After(r.until) {
		r.lost = nil
	}
	if i := slices.IndexFunc(r.written, func(written response) bool { return written.seq > kept }); i >= 0 {
		r.lost, r.written = append(r.lost, r.written[i:]...), r.written[:i]
	}
	r.until = now.Add(repeatWindow)
}

// isResponse holds for a request to the client too, which is harmless: its id is never used again.
func isResponse(message []byte) bool {
	return bytes.HasPrefix(message, []byte(`{"jsonrpc":"2.0","id":`))
}

// isRepeat notes an event that is about to be written, and reports whether it must be left out.
func (r *responses) isRepeat(event store.Event, now time.Time) bool {
	if !isResponse(event.Data) {
		return false
	}
	id := protocol.Digest(string(jsonrpc.Member(event.Data, "id"))) // so that its size is not the client's choice
	r.written = append(r.written[max(len(r.written)+1-maxResponses, 0):], response{id: id, seq: event.Seq})
	i := slices.IndexFunc(r.lost, func(lost response) bool { return lost.id == id })
	if i < 0 || now.After(r.until) {
		return false
	}
	r.lost = slices.Delete(r.lost, i, i+1)
	return true
}
