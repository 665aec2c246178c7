package ssehandler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/sse"
	"github.com/mcpsse/mcpsse/store"
)

// follower holds one stream for one connection, and writes out what lies past its
// cursor. That is live delivery, replay and delivery from another replica alike.
// It runs on the goroutine that serves the request.
type follower struct {
	session  *session
	waiter   *waiter
	exchange *exchange  // set if the connection is the POST that began the stream
	greeting *sse.Event // goes out first, if set
	conn     connection

	cursor    store.Cursor
	replayEnd uint64 // events up to this one were waiting for a client that resumed
	passed    int    // the messages that this connection has written, or reported lost
	more      bool   // the last page was not the end
	spent     bool   // the stream was finished, with nothing left, when it was claimed
	owesID    bool   // the client would not come back to this call if the connection ended now
	held      bool   // the store is owed a Release
	id        []byte // the stream's event id up to its number, with room for that

	timer    *time.Timer
	alarm    time.Time            // when the timer goes off
	active   time.Time            // when the stream last had a message or a running call
	stopping bool                 // the server has begun to stop
	leftAt   time.Time            // since when nothing here has owed the stream more
	suspects map[string]time.Time // since when each lapsed lease has been seen so
}

// newFollower begins to watch the stream. The caller must unwatch it.
func newFollower(s *session, stream string) *follower {
	return &follower{session: s, waiter: s.watch(stream)}
}

func (f *follower) claim(ctx context.Context, claim store.Claim) error {
	s := f.session
	claim.Prime = s.record.Load().primes()
	claim.TTL = s.h.options.WriteTimeout + 2*lookAgain // a live holder reads again by then
	hold, err := s.h.store.Claim(ctx, s.stream(f.waiter.stream), claim)
	if err != nil {
		return err
	}
	f.cursor, f.held, f.spent = hold.Cursor, true, hold.Finished && hold.Cursor.Seq == hold.Last
	if claim.Resume {
		f.replayEnd = hold.Last
	}
	zero := store.EventID{Stream: f.cursor.Stream}.String()
	f.id = append(make([]byte, 0, len(zero)+20), zero[:len(zero)-1]...)
	f.owesID = claim.Resume && !f.listening()
	return nil
}

func (f *follower) listening() bool { return f.cursor.Stream.Name == "" }

// serve returns when the stream is finished, or this connection's part in it is.
func (f *follower) serve(w http.ResponseWriter, r *http.Request, stopping <-chan struct{}) {
	s := f.session
	f.conn = s.h.connect(w, r, backend.StreamInfo{SessionID: s.id, Revision: s.record.Load().Revision, Listening: f.listening()})
	defer f.finish()
	if f.greeting != nil {
		f.conn.event(f.greeting)
		f.greeting = nil
	}
	f.active = time.Now()
	// Whatever may end the wait comes by the one channel: a choice of two costs more, at every event.
	ctx, wake := r.Context(), func() { nudge(f.waiter.wake) }
	f.timer = time.AfterFunc(time.Hour, wake)
	defer f.timer.Stop()
	defer context.AfterFunc(ctx, wake)()
	for ctx.Err() == nil {
		select {
		case <-stopping:
			stopping, f.stopping = nil, true
		default:
		}
		if !f.step(ctx) {
			return
		}
		<-f.waiter.wake
	}
}

// wakeWithin has the timer wake the follower after pause, or sooner if it is
// set to already: a step too many costs less than setting it at every event.
func (f *follower) wakeWithin(pause time.Duration, now time.Time) {
	if due := now.Add(pause); !now.Before(f.alarm) || due.Before(f.alarm) {
		f.alarm = due
		f.timer.Reset(time.Until(due))
	}
}

func (f *follower) finish() {
	f.release(f.conn.r.Context())
	f.conn.close()
}

// release gives up the hold, which would make calls wait for a reader that is
// gone and keep events from eviction. Should it fail, the hold lapses by itself.
func (f *follower) release(ctx context.Context) {
	if f.held {
		_ = f.session.h.store.Release(context.WithoutCancel(ctx), f.cursor)
	}
}

// step reads and writes once. It reports whether another step is to follow the next wake.
func (f *follower) step(ctx context.Context) (more bool) {
	s, options := f.session, &f.session.h.options
	// Asked before the read, so that the read finds all that the relays have stored.
	leaving := f.stopping && !s.isRelaying(f.cursor.Stream.Name) || s.h.ctx.Err() != nil
	page, err := s.h.store.Since(ctx, f.cursor)
	now := time.Now()
	if err != nil {
		return f.stumble(err, leaving, now)
	}
	if page.Version > s.record.Load().version {
		s.refresh(false)
	}
	f.write(ctx, &page, now)

	pause := min(options.pace(), f.untilIdle(&page, now), f.settleLapsed(ctx, page.Lapsed, now))
	switch {
	case page.Finished:
		f.payID(page.Next)
	case page.Disconnect > 0:
		f.farewell(page.Next, page.Disconnect)
	case pause <= 0 || leaving && (!page.More || f.outstayed(now)):
		f.farewell(page.Next, options.Retry)
	default:
		more = true
	}
	if f.conn.flush(now) != nil {
		return false
	}
	f.cursor.Seq, f.held, f.more = page.Next, !page.Finished, page.More
	if page.More {
		nudge(f.waiter.wake)
	}
	f.wakeWithin(min(pause, f.conn.untilKeepAlive(now)), now)
	return more
}

// outstayed reports whether a connection that is leaving must do so with events
// unread, because others may add to its stream for ever. The POST of a call has
// only that call's to write, and on a lone server its client has nowhere to resume.
func (f *follower) outstayed(now time.Time) bool {
	if f.leftAt.IsZero() {
		f.leftAt = now
	}
	return f.session.h.ctx.Err() != nil || f.exchange == nil && now.Sub(f.leftAt) > lookAgain
}

// stumble is the rest of a step whose read has failed. A stream sits out an outage of the store.
func (f *follower) stumble(err error, leaving bool, now time.Time) (more bool) {
	s := f.session
	ended := errors.Is(err, store.ErrNotFound)
	if errors.Is(err, store.ErrReplaced) || errors.Is(err, store.ErrNoStream) || errors.Is(err, store.ErrAhead) {
		f.held = false
	} else {
		s.noteFailure(err)
		f.held, f.owesID, f.suspects = !ended, f.owesID && !ended, nil
	}
	switch x := f.exchange; {
	case ended && x == nil && f.more:
		f.reportLoss(f.conn.r.Context(), 1, " or more: the session has ended")
		f.farewell(f.cursor.Seq, s.h.options.Retry)
	case ended && x != nil:
		// The log went with the session, but this client can still be told.
		x.abort(errSessionEnded)
		if lost := x.out.count() - f.passed; lost > 0 {
			f.reportLoss(f.conn.r.Context(), lost, ": the session has ended")
		}
		for _, response := range x.responses() {
			f.conn.message(nil, response)
		}
	case !f.held || leaving:
		f.farewell(f.cursor.Seq, s.h.options.Retry)
	default:
		more = true
	}
	if f.conn.flush(now) != nil {
		return false
	}
	f.wakeWithin(min(2*storeRetry, f.conn.untilKeepAlive(now)), now)
	return more
}

func (f *follower) write(ctx context.Context, page *store.Page, now time.Time) {
	h, getFirst := f.session.h, f.session.record.Load().GetFirst
	if lost := int(page.Next-f.cursor.Seq) - len(page.Events); lost > 0 {
		f.reportLoss(ctx, lost, ": they were evicted from the store")
	}
	replayed, reached := 0, f.cursor.Seq
	for _, event := range page.Events {
		reached, f.owesID = event.Seq, false
		id := strconv.AppendUint(f.id, event.Seq, 10)
		if len(event.Data) == 0 && !getFirst {
			f.conn.prime(id)
			continue
		}
		f.conn.message(id, event.Data)
		f.active = now
		f.passed++
		if event.Seq <= f.replayEnd {
			replayed++
		}
	}
	if page.Finished && reached < page.Next {
		f.owesID = true // or the client would ask for the lost events again and again
	}
	if replayed > 0 {
		h.eventsReplayed(ctx, f.conn.info, replayed)
	}
}

// reportLoss tells the client and the operator. An EventSource hides comments
// from its page, so a session that is not MCP gets an event as well.
func (f *follower) reportLoss(ctx context.Context, count int, cause string) {
	f.passed += count
	f.conn.comment(fmt.Sprintf("lost %d events%s", count, cause))
	if !f.session.record.Load().hasInitialized() {
		f.conn.event(&sse.Event{Type: "lost", Data: fmt.Appendf(nil, `{"count":%d}`, count)})
	}
	f.session.h.eventsLost(ctx, f.conn.info, count)
}

// payID ends a connection with the id of the event numbered seq, if its client needs one.
func (f *follower) payID(seq uint64) {
	if f.owesID {
		f.conn.mark(strconv.AppendUint(f.id, seq, 10), f.session.record.Load().primes())
	}
}

// farewell ends the connection after the event numbered seq, but not the stream.
func (f *follower) farewell(seq uint64, retry time.Duration) {
	f.payID(seq)
	if f.session.record.Load().GetFirst {
		f.conn.event(closeEvent(retry))
	} else {
		f.conn.retry(retry)
	}
}

// untilIdle returns how much longer the stream may stay quiet.
func (f *follower) untilIdle(page *store.Page, now time.Time) time.Duration {
	s, options := f.session, &f.session.h.options
	if !f.listening() || s.record.Load().hasInitialized() && !options.CloseIdleInitialized {
		return lookAgain
	}
	s.mu.Lock()
	if len(s.calls) > 0 || page.Leases > 0 {
		f.active = now
	} else if s.lastCall.After(f.active) {
		f.active = s.lastCall
	}
	s.mu.Unlock()
	return options.IdleTimeout - now.Sub(f.active)
}

// settleLapsed answers for the calls of a replica that has died, and returns when to look again.
func (f *follower) settleLapsed(ctx context.Context, lapsed []store.Lease, now time.Time) time.Duration {
	pause, known := lookAgain, f.suspects
	f.suspects = nil
	for _, lease := range lapsed {
		since, ok := known[lease.ID]
		if !ok {
			since = now
		}
		if f.suspects == nil {
			f.suspects = map[string]time.Time{}
		}
		f.suspects[lease.ID] = since
		if wait := lapseGrace - now.Sub(since); wait > 0 {
			pause = min(pause, wait)
			continue
		}
		h := f.session.h
		if _, err := h.store.Append(ctx, f.cursor.Stream, obituary(lease)); err == nil {
			h.logger.WarnContext(ctx, "mcpsse: failed a call whose replica has stopped", h.sessionAttr(f.session.id))
		}
		pause = min(pause, storeRetry)
	}
	return pause
}
