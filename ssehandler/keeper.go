package ssehandler

import (
	"errors"
	"net/http"
	"sync"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// This file tells a [backend.SessionKeeper] of a session. No lock is held
// meanwhile and Detach waits for nothing, so each of its methods may use the
// session, even to end it.

var errPanicked = errors.New("panic")

// attach tells the backend of the session, once. Other requests wait for that.
func (s *session) attach(r *http.Request) *jsonrpc.Refusal {
	if s.h.keeper == nil {
		return nil
	}
	s.attachOnce.Do(func() { s.attachRefusal = s.attachFirst(r) })
	if s.attachRefusal == nil {
		return nil
	}
	refusal := *s.attachRefusal // each request puts its own id in
	return &refusal
}

// attachFirst calls Attach, and then makes up for the Sync or Detach that could not come before its end.
func (s *session) attachFirst(r *http.Request) *jsonrpc.Refusal {
	before := s.record.Load()
	if refusal := s.h.attachBackend(r, s); refusal != nil {
		return refusal
	}

	s.mu.Lock()
	attached := !s.released
	s.attached = attached
	s.mu.Unlock()
	if !attached {
		s.detach()
		return sessionReleased()
	}
	if !s.record.Load().sameState(before) {
		go s.sync()
	}
	return nil
}

func (h *Handler) attachBackend(r *http.Request, s backend.Session) *jsonrpc.Refusal {
	err := errPanicked
	apart(func() { h.guard("Attach", func() { err = h.keeper.Attach(r, s) }) })
	if refused, _ := errors.AsType[*backend.Error](err); refused != nil {
		return &jsonrpc.Refusal{Status: http.StatusBadRequest, Code: refused.Code, Message: refused.Message, Data: refused.Data}
	}
	if err != nil {
		h.logger.ErrorContext(r.Context(), "mcpsse: Attach failed", h.sessionAttr(s.ID()), "error", err)
		return jsonrpc.Refuse(http.StatusInternalServerError, jsonrpc.CodeInternal, "the backend could not take up the session")
	}
	return nil
}

func (s *session) sync() {
	s.mu.Lock()
	attached := s.attached
	s.mu.Unlock()
	if attached {
		s.h.guard("Sync", func() { s.h.keeper.Sync(s) })
	}
}

func (s *session) detach() {
	apart(func() { s.h.guard("Detach", func() { s.h.keeper.Detach(s) }) })
}

// apart runs f on a goroutine of its own, which is all that a runtime.Goexit in it can end.
func apart(f func()) { <-spawn(f) }

// spawn returns a channel that closes when f's goroutine has ended.
func spawn(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

// maxDetaching is how many goroutines work off a detachQueue.
const maxDetaching = 8

// detachQueue detaches sessions in the background. Shutdown waits for it.
type detachQueue struct {
	mu      sync.Mutex
	waiting []*session
	running int
}

func (q *detachQueue) add(s *session) {
	s.h.load.enter()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting = append(q.waiting, s); q.running < maxDetaching {
		q.running++
		go func() {
			for s := q.next(); s != nil; s = q.next() {
				s.detach()
				s.h.load.leave()
			}
		}()
	}
}

func (q *detachQueue) next() *session {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.waiting = nil
		q.running--
		return nil
	}
	s := q.waiting[0]
	q.waiting[0], q.waiting = nil, q.waiting[1:]
	return s
}
