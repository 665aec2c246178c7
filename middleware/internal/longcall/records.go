package longcall

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware/internal/convention"
	"github.com/mcpsse/mcpsse/store"
)

// maxInlineResult keeps records small, because counting a caller's reads them all.
const maxInlineResult = 16 << 10

var (
	errStore    = errors.New("the store of long calls cannot be reached")
	errHomeLost = &backend.Error{Code: backend.CodeInternalError, Message: "the server that ran the call has stopped"}
)

// records keeps each record as a session in the store.
type records struct {
	Config
	index store.OwnerIndex
}

// storeError tells an outage from the outcomes that a caller acts on.
func storeError(err error) error {
	if err == nil || errors.Is(err, store.ErrNotFound) {
		return err
	}
	return fmt.Errorf("%w: %w", errStore, err)
}

// overLimit has the code that middleware.Refuse gives that status.
func overLimit(status int, format string, limit int) *backend.Error {
	return &backend.Error{Code: convention.ErrorCode(status), Message: fmt.Sprintf(format, limit)}
}

// create stores the record of a call that is about to start, unless a limit is reached.
func (s *records) create(ctx context.Context, key Key, request string) error {
	now, err := s.index.Now(ctx)
	if err != nil {
		return storeError(err)
	}
	now = now.UTC()
	session := store.Session{ID: key.id, Owner: key.owner, TTL: s.AnswerTimeout, Data: Encode(&Record{
		Format: format, Plugin: s.Name, Request: request, Status: Working,
		Created: now, Updated: now, Expires: now.Add(s.AnswerTimeout), Lease: now.Add(leaseTime),
	})}
	if err = s.Store.Create(ctx, session, s.MaxCalls); errors.Is(err, store.ErrFull) && s.sweep(ctx) == nil {
		err = s.Store.Create(ctx, session, s.MaxCalls)
	}
	if errors.Is(err, store.ErrFull) {
		return overLimit(http.StatusServiceUnavailable, "the server keeps its most long calls, %d (MaxCalls): try again later", s.MaxCalls)
	}
	if err != nil || key.owner == "" {
		return storeError(err)
	}
	// Counting after creating needs no lock: of two calls that race, at least one sees both.
	owned, err := s.index.OwnedSessions(ctx, key.owner)
	if err == nil && len(owned) <= s.MaxOwnerCalls {
		return nil
	}
	if s.remove(ctx, key); err != nil {
		return storeError(err)
	}
	return overLimit(http.StatusTooManyRequests, "a caller may have %d long calls (MaxOwnerCalls): try again later", s.MaxOwnerCalls)
}

func (s *records) remove(ctx context.Context, key Key) {
	_, _ = s.Store.Delete(context.WithoutCancel(ctx), key.id) // if this fails, the record expires
}

func (s *records) sweep(ctx context.Context) error {
	for {
		if expired, err := s.Store.DeleteExpired(ctx); err != nil || len(expired) == 0 {
			return err
		}
	}
}

// change is [Engine.Change]. It also fails a call whose lease has lapsed.
func (s *records) change(ctx context.Context, key Key, edit func(*Record) (bool, error)) (*Record, error) {
	return s.swap(ctx, key, func(r *Record) (bool, error) {
		lapsed := r.now.After(r.Lease) && r.End(Failed, errHomeLost)
		if edit == nil {
			return lapsed, nil
		}
		changed, err := edit(r)
		return changed || lapsed, err
	})
}

func (s *records) swap(ctx context.Context, key Key, edit func(*Record) (bool, error)) (*Record, error) {
	for ctx.Err() == nil {
		session, r, err := s.load(ctx, key)
		if err != nil {
			return nil, err
		}
		if changed, err := edit(r); err != nil || !changed {
			return r, err
		}
		// The store counts a TTL from the last write.
		session.Data, session.TTL = Encode(r), max(r.Expires.Sub(r.now), time.Millisecond)
		if err := s.Store.Update(ctx, session); !errors.Is(err, store.ErrConflict) {
			return r, storeError(err)
		}
	}
	return nil, ctx.Err()
}

func (s *records) load(ctx context.Context, key Key) (session store.Session, r *Record, err error) {
	if !isID(key.id) {
		return session, nil, store.ErrNotFound
	}
	// The clock is read first, so that a slow read cannot make a lease look lapsed.
	now, err := s.index.Now(ctx)
	if err == nil {
		session, err = s.Store.Load(ctx, key.id)
	}
	if err != nil {
		return session, nil, storeError(err)
	}
	if session.Owner != key.owner {
		return session, nil, store.ErrNotFound
	}
	if r, err = decodeRecord(session.Data); err != nil {
		return session, nil, err
	}
	if r.now = now.UTC(); r.Plugin != s.Name || !now.Before(r.Expires) {
		return session, nil, store.ErrNotFound
	}
	return session, r, nil
}

// storeResult gives a large result a record of its own, and returns its id.
func (s *records) storeResult(ctx context.Context, result json.RawMessage, ttl time.Duration) (string, error) {
	id := "result-" + rand.Text()
	data := Encode(&Record{Format: format, Plugin: s.Name, Status: Completed, Result: result})
	return id, storeError(s.Store.Create(ctx, store.Session{ID: id, TTL: ttl, Data: data}, math.MaxInt32))
}

// expireResult makes a large result last just as long as its call's record.
func (s *records) expireResult(ctx context.Context, r *Record) error {
	if r.ResultID == "" {
		return nil
	}
	session, err := s.Store.Load(ctx, r.ResultID)
	if err == nil {
		session.TTL = max(r.Expires.Sub(r.now), time.Millisecond)
		err = s.Store.Update(ctx, session)
	}
	if errors.Is(err, store.ErrConflict) {
		return nil // a repeat of the same retry has done it
	}
	return storeError(err)
}

func (s *records) result(ctx context.Context, r *Record) (json.RawMessage, error) {
	if r.ResultID == "" {
		return r.Result, nil
	}
	session, err := s.Store.Load(ctx, r.ResultID)
	if err != nil {
		return nil, storeError(err)
	}
	if r, err = decodeRecord(session.Data); err != nil {
		return nil, err
	}
	return r.Result, nil
}
