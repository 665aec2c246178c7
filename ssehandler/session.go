package ssehandler

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/store"
)

// session is this replica's part in a stored session: the calls that it runs,
// the streams that it reads, and the newest record that it has seen.
type session struct {
	h          *Handler
	id, owner  string
	record     atomic.Pointer[record]
	initialize atomic.Pointer[backend.Request] // as the backend has accepted it, until it is recorded
	notifying  atomic.Int32                    // notifications that are with the backend

	attachOnce    sync.Once
	attachRefusal *jsonrpc.Refusal // written under attachOnce
	updating      sync.Mutex       // spares this replica's updates from conflicting with each other

	mu       sync.Mutex // guards the rest
	calls    []*call
	waiters  []*waiter
	relays   []string // the streams to which calls here are still appending
	lastUsed time.Time
	lastCall time.Time   // when a call last ended; kept only while a stream may need it
	timer    *time.Timer // runs check
	watching bool        // the timer is at the quick pace of a session with calls
	attached bool        // Attach has succeeded, and Detach is owed
	released bool
}

// waiter is a reader that sleeps until its stream changes.
type waiter struct {
	stream string
	wake   chan struct{}
}

func newSession(h *Handler, stored store.Session, rec *record) *session {
	s := &session{h: h, id: stored.ID, owner: stored.Owner, lastUsed: time.Now()}
	s.record.Store(rec)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(h.options.UninitializedTTL, s.check)
	return s
}

func (s *session) stream(name string) store.StreamID {
	return store.StreamID{Session: s.id, Name: name}
}

// markUsed reports false if the session has been released, and must be taken up anew.
func (s *session) markUsed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastUsed = time.Now()
	return !s.released
}

// release lets go of the session on this replica, unless keep, which runs under
// the session's lock and may be nil, objects. Calls that still run here fail.
func (s *session) release(keep func() bool) {
	if s.releaseOnly(keep) {
		s.detach()
	}
}

// releaseInBackground is release for a caller with many sessions to go, which a slow Detach must not hold up.
func (s *session) releaseInBackground() {
	if s.releaseOnly(nil) {
		s.h.detaching.add(s)
	}
}

func (s *session) releaseOnly(keep func() bool) (detach bool) {
	h := s.h
	h.sessions.mu.Lock()
	s.mu.Lock()
	releasing := !s.released && (keep == nil || !keep())
	attached := s.attached
	if releasing {
		s.released, s.attached = true, false
		s.timer.Stop()
		h.sessions.byID.Delete(s.id)
	}
	calls := slices.Clone(s.calls)
	s.mu.Unlock()
	h.sessions.mu.Unlock()
	if !releasing {
		return false
	}

	for _, c := range calls {
		c.abort(errSessionEnded)
	}
	s.wakeAll()
	return attached
}

// sessionReleased is no 404, since the session may live on elsewhere. A second try finds out.
func sessionReleased() *jsonrpc.Refusal {
	return unavailable("the session has just ended or moved: try again")
}

func (s *session) isReleased() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.released
}

// check makes up for lost signals, and lets go of a session that has moved to
// other replicas. The last listener stays: it sends what NotifyOnce is given.
func (s *session) check() {
	s.mu.Lock()
	awaited := slices.ContainsFunc(s.calls, func(c *call) bool { return c.exchange.connected.Load() })
	s.mu.Unlock()
	s.refresh(awaited)

	options := &s.h.options
	s.release(func() bool {
		next := options.UninitializedTTL
		if s.watching = len(s.calls) > 0; s.watching {
			next = options.pace()
		}
		s.timer.Reset(next)
		return s.watching || len(s.waiters)+len(s.relays) > 0 ||
			s.record.Load().Listener == s.h.replica || time.Since(s.lastUsed) < options.UninitializedTTL
	})
}

// refresh reads the record again, as a use or not.
func (s *session) refresh(use bool) {
	var stored store.Session
	var err error
	if use {
		stored, err = s.h.store.Touch(s.h.ctx, s.id, s.owner)
	} else {
		stored, err = s.h.store.Load(s.h.ctx, s.id)
	}
	if err == nil {
		err = s.adopt(stored)
	}
	s.noteFailure(err)
}

// noteFailure draws the conclusion from a store's error, which may be nil.
func (s *session) noteFailure(err error) {
	if errors.Is(err, store.ErrNotFound) {
		s.release(nil)
	} else if err != nil {
		s.h.storeFailed(err)
	}
}

// adopt takes a stored record if it is newer than the one in hand.
func (s *session) adopt(stored store.Session) error {
	if stored.Version <= s.record.Load().version {
		return nil
	}
	rec, err := decodeRecord(stored)
	if err == nil {
		s.install(rec)
	}
	return err
}

// install acts on what a record changes, unless a newer one is in hand.
func (s *session) install(rec *record) {
	for old := s.record.Load(); rec.version > old.version; old = s.record.Load() {
		if s.record.CompareAndSwap(old, rec) {
			s.applyCancellations(rec)
			if s.h.keeper != nil && !rec.sameState(old) {
				go s.sync()
			}
			return
		}
	}
}

// update stores a changed record, and starts over if another replica was
// first. The change gets a copy, and may veto it by returning false.
func (s *session) update(ctx context.Context, change func(*record) bool) error {
	s.updating.Lock()
	defer s.updating.Unlock()
	for {
		next := *s.record.Load()
		if !change(&next) {
			return nil
		}
		stored := store.Session{ID: s.id, Owner: s.owner, TTL: s.h.options.UninitializedTTL, Version: next.version, Data: next.encode()}
		if next.hasInitialized() {
			stored.TTL = s.h.options.SessionTTL
		}
		err := s.h.store.Update(ctx, stored)
		if err == nil {
			stored.Version++
			next.storedAs(stored)
			s.install(&next)
			return nil
		}
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		if stored, err = s.h.store.Load(ctx, s.id); err != nil {
			return err
		}
		if stored.Version < next.version { // the store has lost its newest writes
			behind := *s.record.Load()
			behind.version = 0
			s.record.Store(&behind)
		}
		if err := s.adopt(stored); err != nil {
			return err
		}
	}
}

// watch returns a waiter that is woken whenever a stream may have changed, until unwatch.
func (s *session) watch(stream string) *waiter {
	w := &waiter{stream: stream, wake: make(chan struct{}, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiters = append(s.waiters, w)
	return w
}

func (s *session) unwatch(w *waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiters = without(s.waiters, w)
}

func (s *session) wake(stream string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.waiters {
		if w.stream == stream {
			nudge(w.wake)
		}
	}
}

func (s *session) wakeAll() (hasCalls bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.waiters {
		nudge(w.wake)
	}
	return len(s.calls) > 0
}

// nudge fills a channel of one slot, unless it is full already.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// without removes the first item that equals unwanted.
func without[T comparable](items []T, unwanted T) []T {
	if i := slices.Index(items, unwanted); i >= 0 {
		return slices.Delete(items, i, i+1)
	}
	return items
}
