package session

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/store"
)

// This file has what a registry does to the sessions of one owner together.

const (
	// ownerLockTTL is how long a replica that dies with an owner's lock holds up that owner's new sessions.
	ownerLockTTL = 10 * time.Second
	// maxLockPause bounds the pause between two tries for the lock.
	maxLockPause = 100 * time.Millisecond
	// endingAtOnce is how many sessions EndOwned removes side by side.
	endingAtOnce = 64
)

func (r *Registry) isCapped(owner string) bool { return r.MaxOwnerSessions > 0 && owner != "" }

// openWithinCap runs open, which stores a session as known to its client, and then makes room for it among
// its owner's. The owner's lock covers both, so that sessions opened at once are counted one after the other.
// If there is no room the session is removed from the store again, and the caller must discard its own part.
func (r *Registry) openWithinCap(ctx context.Context, owner, id string, open func() *jsonrpc.Refusal) *jsonrpc.Refusal {
	if !r.isCapped(owner) {
		return open()
	}
	var evicted []store.Session
	defer func() { // hooks run after the lock is free
		for _, stored := range evicted {
			r.removed(context.WithoutCancel(ctx), stored, backend.EndEvicted, r.Keeper.Detach)
		}
	}()
	token := protocol.Random(8)
	// A failed try may have taken the lock too. One that cannot be freed lapses.
	defer func() { _ = r.Owners.UnlockOwner(context.WithoutCancel(ctx), owner, token) }()
	if refusal := r.lockOwner(ctx, owner, token); refusal != nil {
		return refusal
	}
	refusal := open()
	if refusal != nil {
		return refusal
	}
	if evicted, refusal = r.makeRoom(context.WithoutCancel(ctx), owner, id); refusal != nil {
		_, _ = r.Store.Delete(context.WithoutCancel(ctx), id) // if this fails, it expires or is evicted
	}
	return refusal
}

func (r *Registry) lockOwner(ctx context.Context, owner, token string) *jsonrpc.Refusal {
	ctx, cancel := context.WithTimeout(ctx, ownerLockTTL+time.Second)
	defer cancel()
	for pause := time.Millisecond; ctx.Err() == nil; pause = min(2*pause, maxLockPause) {
		switch err := r.Owners.LockOwner(ctx, owner, token, ownerLockTTL); {
		case err == nil:
			return nil
		case !errors.Is(err, store.ErrBusy) && ctx.Err() == nil:
			return r.StoreRefusal(err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause/2 + rand.N(pause/2)): //nolint:gosec // the jitter is no secret
		}
	}
	return jsonrpc.Unavailable("the caller is opening too many sessions at once: try again").Because("too_many_sessions")
}

// makeRoom removes idle sessions from the store until the owner is within the cap, and spares the new one.
func (r *Registry) makeRoom(ctx context.Context, owner, newID string) (evicted []store.Session, _ *jsonrpc.Refusal) {
	owned, err := r.Owners.OwnedSessions(ctx, owner)
	if err != nil {
		return nil, r.StoreRefusal(err)
	}
	var candidates []string
	excess := 1 - r.MaxOwnerSessions
	for _, stored := range owned {
		rec, err := Decode(stored)
		if stored.ID == newID || err == nil && !rec.IsKnownToClient() { // that one counts once its initialize has succeeded
			continue
		}
		excess++
		if !errors.Is(err, protocol.ErrFormat) { // a record in an unknown format is left as it is
			candidates = append(candidates, stored.ID)
		}
	}
	for ; excess > 0 && len(candidates) > 0; candidates = candidates[1:] {
		switch stored, err := r.Owners.DeleteIdle(ctx, candidates[0]); {
		case err == nil:
			evicted = append(evicted, stored)
			excess--
		case errors.Is(err, store.ErrNotFound):
			excess--
		case !errors.Is(err, store.ErrBusy):
			return evicted, r.StoreRefusal(err)
		}
	}
	if excess > 0 {
		return evicted, jsonrpc.Refuse(http.StatusTooManyRequests, jsonrpc.CodeInvalidRequest,
			"a caller may have %d sessions (MaxOwnerSessions), and each has a running call: end one, or try again later",
			r.MaxOwnerSessions).Because("too_many_sessions")
	}
	return evicted, nil
}

// Open is [Session.Accept] for the initialize that opens the session, which from then on counts toward its owner's cap.
func (s *Session) Open(ctx context.Context, req *backend.Request) *jsonrpc.Refusal {
	return s.registry.openWithinCap(ctx, s.owner, s.id, func() *jsonrpc.Refusal { return s.Accept(req) })
}

// reveal makes a new session one of HTTP+SSE, which from then on counts toward its owner's cap. Until then it
// is stored as one that no client knows, so that it evicts nothing if the backend refuses to attach it.
func (s *Session) reveal(ctx context.Context) *jsonrpc.Refusal {
	return s.registry.openWithinCap(ctx, s.owner, s.id, func() *jsonrpc.Refusal {
		if err := s.update(ctx, func(rec *Record) bool { rec.HTTPSSE = true; return true }); err != nil {
			return s.registry.StoreRefusal(err)
		}
		return nil
	})
}

// EndOwned ends the sessions of the owner with that digest, on every replica. It goes on after a failure.
func (r *Registry) EndOwned(ctx context.Context, owner string) error {
	owned, err := r.Owners.OwnedSessions(ctx, owner)
	for some := range slices.Chunk(owned, endingAtOnce) {
		errs := make([]error, len(some))
		var group sync.WaitGroup
		for i, stored := range some {
			group.Go(func() { errs[i] = r.endListed(ctx, stored) })
		}
		group.Wait()
		err = cmp.Or(err, cmp.Or(errs...))
	}
	return err
}

func (r *Registry) endListed(ctx context.Context, stored store.Session) error {
	if _, err := Decode(stored); errors.Is(err, protocol.ErrFormat) {
		return err
	}
	stored, err := r.Store.Delete(ctx, stored.ID)
	if err == nil {
		r.removed(context.WithoutCancel(ctx), stored, backend.EndTerminated, r.Keeper.detachLater)
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}
