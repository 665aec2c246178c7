package ssehandler_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/store"
)

var errOutage = errors.New("the store is down")

// faultyStore is one replica's way to the real store, which a test can break.
type faultyStore struct {
	store.Store
	store.OwnerIndex
	// skew is how far the store's clock is ahead of the replica's.
	skew time.Duration
	// deaf drops every signal.
	deaf atomic.Bool
	// signal hands the replica a signal, deaf or not.
	signal func(store.Signal)
	// intercept, if set, runs before each method; its error is the method's.
	intercept atomic.Pointer[func(method string) error]
}

// fail makes the named methods fail. With no names all do, and signals are lost.
func (f *faultyStore) fail(methods ...string) {
	f.deaf.Store(len(methods) == 0)
	f.before(func(method string) error {
		if len(methods) == 0 || slices.Contains(methods, method) {
			return errOutage
		}
		return nil
	})
}

func (f *faultyStore) before(intercept func(method string) error) { f.intercept.Store(&intercept) }

func (f *faultyStore) restore() {
	f.intercept.Store(nil)
	f.deaf.Store(false)
}

func (f *faultyStore) fault(method string) error {
	if intercept := f.intercept.Load(); intercept != nil {
		return (*intercept)(method)
	}
	return nil
}

func (f *faultyStore) Subscribe(ctx context.Context, receive func(store.Signal)) (func(), error) {
	f.signal = receive
	return f.Store.Subscribe(ctx, func(signal store.Signal) {
		if !f.deaf.Load() {
			receive(signal)
		}
	})
}

func (f *faultyStore) Create(ctx context.Context, s store.Session, limit int) error {
	if err := f.fault("Create"); err != nil {
		return err
	}
	return f.Store.Create(ctx, s, limit)
}

func (f *faultyStore) Load(ctx context.Context, id string) (store.Session, error) {
	if err := f.fault("Load"); err != nil {
		return store.Session{}, err
	}
	return f.Store.Load(ctx, id)
}

func (f *faultyStore) Touch(ctx context.Context, id, owner string) (store.Session, error) {
	if err := f.fault("Touch"); err != nil {
		return store.Session{}, err
	}
	return f.Store.Touch(ctx, id, owner)
}

func (f *faultyStore) Update(ctx context.Context, session store.Session) error {
	if err := f.fault("Update"); err != nil {
		return err
	}
	return f.Store.Update(ctx, session)
}

func (f *faultyStore) Delete(ctx context.Context, id string) (store.Session, error) {
	if err := f.fault("Delete"); err != nil {
		return store.Session{}, err
	}
	return f.Store.Delete(ctx, id)
}

func (f *faultyStore) DeleteExpired(ctx context.Context) ([]store.Session, error) {
	if err := f.fault("DeleteExpired"); err != nil {
		return nil, err
	}
	return f.Store.DeleteExpired(ctx)
}

func (f *faultyStore) Publish(ctx context.Context, data []byte) error {
	if err := f.fault("Publish"); err != nil {
		return err
	}
	return f.Store.Publish(ctx, data)
}

func (f *faultyStore) Open(ctx context.Context, stream store.StreamID, lease store.Lease) (store.Receipt, error) {
	if err := f.fault("Open"); err != nil {
		return store.Receipt{}, err
	}
	return f.Store.Open(ctx, stream, lease)
}

func (f *faultyStore) Append(ctx context.Context, stream store.StreamID, batch store.Batch) (store.Receipt, error) {
	if err := f.fault("Append"); err != nil {
		return store.Receipt{}, err
	}
	return f.Store.Append(ctx, stream, batch)
}

func (f *faultyStore) AppendAll(ctx context.Context, data []byte, want func(store.Session) bool) error {
	if err := f.fault("AppendAll"); err != nil {
		return err
	}
	return f.Store.AppendAll(ctx, data, want)
}

func (f *faultyStore) Claim(ctx context.Context, stream store.StreamID, claim store.Claim) (store.Hold, error) {
	if err := f.fault("Claim"); err != nil {
		return store.Hold{}, err
	}
	return f.Store.Claim(ctx, stream, claim)
}

func (f *faultyStore) Since(ctx context.Context, cursor store.Cursor) (store.Page, error) {
	if err := f.fault("Since"); err != nil {
		return store.Page{}, err
	}
	return f.Store.Since(ctx, cursor)
}

func (f *faultyStore) Release(ctx context.Context, cursor store.Cursor) error {
	if err := f.fault("Release"); err != nil {
		return err
	}
	return f.Store.Release(ctx, cursor)
}

func (f *faultyStore) MarkBusy(ctx context.Context, id, token string, ttl time.Duration) error {
	if err := f.fault("MarkBusy"); err != nil {
		return err
	}
	return f.OwnerIndex.MarkBusy(ctx, id, token, ttl)
}

func (f *faultyStore) Now(ctx context.Context) (time.Time, error) {
	if err := f.fault("Now"); err != nil {
		return time.Time{}, err
	}
	now, err := f.OwnerIndex.Now(ctx)
	return now.Add(f.skew), err
}
