package ssehandler

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/shrinking"
	"github.com/mcpsse/mcpsse/store"
)

// registry holds the sessions that this replica has taken up. The store alone
// says which sessions exist, so every request asks it first.
type registry struct {
	mu   sync.RWMutex // taken before a session's lock
	byID shrinking.Map[string, *session]
}

func (r *registry) get(id string) *session {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byID.Get(id)
}

func (r *registry) all() []*session {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(r.byID.Values())
}

// owner returns a digest of the caller's name, which may be a credential.
func (h *Handler) owner(r *http.Request) string {
	if h.options.Owner == nil {
		return ""
	}
	name := h.options.Owner(r)
	if name == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:])
}

// createSession stores a session that has yet to initialize, and takes it up.
func (h *Handler) createSession(r *http.Request, getFirst bool) (*session, *jsonrpc.Refusal) {
	if h.load.refusing.Load() {
		return nil, shuttingDown()
	}
	now := time.Now()
	rec := &record{Format: recordFormat, Created: now.UnixMilli(), GetFirst: getFirst, Listener: h.replica, version: 1}
	stored := store.Session{
		ID: protocol.NewSessionID(h.options.Label, now), Owner: h.owner(r),
		TTL: h.options.UninitializedTTL, Version: rec.version, Data: rec.encode(),
	}
	if err := h.store.Create(r.Context(), stored, h.options.MaxSessions); errors.Is(err, store.ErrFull) {
		return nil, unavailable("the server has its most sessions, %d (MaxSessions): try again later", h.options.MaxSessions)
	} else if err != nil {
		return nil, h.storeRefusal(err)
	}
	s, refusal := h.takeUp(r, nil, stored, rec)
	if refusal != nil {
		h.discard(stored.ID)
	}
	return s, refusal
}

// findSession returns the caller's session and its stored version, in one call to the store.
func (h *Handler) findSession(r *http.Request, id string) (*session, uint64, *jsonrpc.Refusal) {
	if h.ctx.Err() != nil {
		return nil, 0, shuttingDown()
	}
	known := h.sessions.get(id)
	if known == nil && !protocol.IsSessionID(id) {
		return nil, 0, protocol.SessionNotFound()
	}
	stored, err := h.store.Touch(r.Context(), id, h.owner(r))
	if err != nil {
		return nil, 0, h.storeRefusal(err)
	}
	s, refusal := h.takeUp(r, known, stored, nil)
	if refusal == nil { // the session may be from a replica with other options
		refusal = h.offer.Revisions.CheckSessionHeader(s.record.Load().Revision)
	}
	return s, stored.Version, refusal
}

// takeUp returns this replica's part in a session, which is s unless that is nil
// or has been released. It decodes the record if it needs it and rec is nil.
func (h *Handler) takeUp(r *http.Request, s *session, stored store.Session, rec *record) (*session, *jsonrpc.Refusal) {
	for s == nil || !s.markUsed() {
		if rec == nil {
			var err error
			if rec, err = decodeRecord(stored); err != nil {
				return nil, h.storeRefusal(err)
			}
		}
		h.sessions.mu.Lock()
		if s = h.sessions.byID.Get(stored.ID); s == nil {
			s = newSession(h, stored, rec)
			h.sessions.byID.Set(s.id, s)
		}
		h.sessions.mu.Unlock()
		if h.ctx.Err() != nil { // Shutdown may have missed it
			s.release(nil)
			return nil, shuttingDown()
		}
	}
	if err := s.adopt(stored); err != nil {
		return nil, h.storeRefusal(err)
	}
	if refusal := s.attach(r); refusal != nil {
		s.release(nil)
		return nil, refusal
	}
	return s, nil
}

// discard removes a session that no client has heard of.
func (h *Handler) discard(id string) {
	if _, err := h.store.Delete(h.ctx, id); err != nil && !errors.Is(err, store.ErrNotFound) {
		h.storeFailed(err) // it expires by itself
	}
	h.letGo(id)
}

func (h *Handler) letGo(id string) {
	if s := h.sessions.get(id); s != nil {
		s.release(nil)
	}
}

// end is the one way in which a session ends on purpose.
func (h *Handler) end(ctx context.Context, id string, reason backend.EndReason) error {
	if !protocol.IsSessionID(id) {
		return store.ErrNotFound
	}
	stored, err := h.store.Delete(ctx, id)
	if err == nil {
		h.removed(context.WithoutCancel(ctx), stored, reason)
	}
	return err
}

// removed follows this replica's removal of a session from the store. The
// others hear by a signal, or when they next look.
func (h *Handler) removed(ctx context.Context, stored store.Session, reason backend.EndReason) {
	if s := h.sessions.get(stored.ID); s != nil && reason == backend.EndExpired {
		s.releaseInBackground()
	} else if s != nil {
		s.release(nil)
	}
	if rec, err := decodeRecord(stored); err == nil && (rec.GetFirst || rec.hasInitialized()) {
		h.sessionEnded(ctx, rec.info(stored.ID), reason)
	}
}

// startSweeper ends expired sessions until Shutdown. A timer that sets itself
// again needs no goroutine in between.
func (h *Handler) startSweeper() {
	h.sweeper = time.AfterFunc(time.Hour, func() {
		for h.ctx.Err() == nil {
			expired, err := h.store.DeleteExpired(h.ctx)
			for _, stored := range expired {
				h.removed(h.ctx, stored, backend.EndExpired)
			}
			if err != nil {
				h.storeFailed(err)
			}
			if len(expired) == 0 {
				h.sweeper.Reset(h.options.pace())
				return
			}
		}
	})
	if h.offer.Sessions {
		h.sweeper.Reset(h.options.pace())
	} else {
		h.sweeper.Stop()
	}
}

// receive acts on a signal of the store, and so must not block.
func (h *Handler) receive(signal store.Signal) {
	switch signal.Kind {
	case store.StreamChanged:
		if s := h.sessions.get(signal.Stream.Session); s != nil {
			s.wake(signal.Stream.Name)
		}
	case store.SessionChanged:
		if s := h.sessions.get(signal.Stream.Session); s != nil {
			go s.refresh(false)
		}
	case store.Published:
		h.receiveBroadcast(signal.Data)
	case store.Missed:
		for _, s := range h.sessions.all() {
			if hasCalls := s.wakeAll(); hasCalls {
				go s.refresh(false)
			}
		}
	}
}
