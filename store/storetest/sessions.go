package storetest

import (
	"errors"
	"strconv"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store"
)

func sessions(t suite) {
	t.run(map[string]func(suite){
		"CreateStoresVersionOneAndAnEmptyStream": createStores,
		"OwnerAndDataAreOpaque":                  recordIsOpaque,
		"TouchIsForTheOwnerAlone":                touchChecksOwner,
		"UpdateNeedsTheStoredVersion":            updateChecksVersion,
		"ContendedUpdatesLoseNothing":            contendedUpdates,
		"UnknownSessionIsNotFound":               unknownSession,
		"DeleteSucceedsOnce":                     deleteOnce,
		"NothingRacingDeleteBringsItBack":        noResurrection,
		"LimitCountsAllReplicas":                 sessionLimit,
		"LimitHoldsUnderContention":              contendedLimit,
	})
}

func createStores(t suite) {
	a, b := t.open()
	record := newRecord(long)
	record.Version = 7
	require.NoError(t, a.Create(t.Context(), record, noLimit))

	record.Version = 1
	assert.Equal(t, record, b.load(record.ID))
	page := b.replay(store.StreamID{Session: record.ID})
	assert.Empty(t, page.Events)
	assert.Zero(t, page.Next)
	assert.False(t, page.Finished)
}

func recordIsOpaque(t suite) {
	a, b := t.open()
	for _, text := range []string{"", binary()} {
		record := newRecord(long)
		record.Owner, record.Data = text, []byte(text)
		require.NoError(t, a.Create(t.Context(), record, noLimit))

		got, err := b.Touch(t.Context(), record.ID, text)
		require.NoError(t, err)
		assert.Equal(t, text, got.Owner)
		assert.Equal(t, text, string(got.Data))
		assert.ErrorIs(t, errorOf(b.Touch(t.Context(), record.ID, text+"x")), store.ErrNotFound)

		record.Data = nil
		b.update(record)
		assert.Empty(t, a.load(record.ID).Data)
	}
}

func touchChecksOwner(t suite) {
	a, b := t.open()
	record := a.create(long)
	for _, other := range []string{"", "bob", "Alice", owner + "\x00"} {
		got, err := b.Touch(t.Context(), record.ID, other)
		assert.ErrorIs(t, err, store.ErrNotFound, "owner %q", other)
		assert.Zero(t, got)
	}
	got, err := b.Touch(t.Context(), record.ID, owner)
	require.NoError(t, err)
	assert.Equal(t, record, got)
}

func updateChecksVersion(t suite) {
	a, b := t.open()
	id := a.create(long).ID
	a.update(store.Session{ID: id, Owner: "bob", TTL: 2 * long, Version: 1, Data: []byte("new")})
	want := store.Session{ID: id, Owner: owner, TTL: 2 * long, Version: 2, Data: []byte("new")}
	assert.Equal(t, want, b.load(id))

	for _, version := range []uint64{0, 1, 3} {
		err := b.Update(t.Context(), store.Session{ID: id, TTL: long, Version: version, Data: []byte("stale")})
		assert.ErrorIs(t, err, store.ErrConflict, "version %d", version)
	}
	assert.Equal(t, want, a.load(id))
}

func contendedUpdates(t suite) {
	const writers, rounds = 6, 10
	a, b := t.open()
	id := a.create(long).ID
	require.NoError(t, errors.Join(race(writers, a, b, func(_ int, s store.Store) error {
		for done := 0; done < rounds; {
			record, err := s.Load(t.Context(), id)
			if err != nil {
				return err
			}
			count, _ := strconv.Atoi(string(record.Data)) // the first data is no number, and so 0
			record.Data = []byte(strconv.Itoa(count + 1))
			if err := s.Update(t.Context(), record); err == nil {
				done++
			} else if !errors.Is(err, store.ErrConflict) {
				return err
			}
		}
		return nil
	})...))

	record := a.load(id)
	assert.Equal(t, strconv.Itoa(writers*rounds), string(record.Data))
	assert.EqualValues(t, 1+writers*rounds, record.Version)
}

// requireGone tries every method on a session, and then that none brought it back.
func (t suite) requireGone(r replica, record store.Session) {
	t.Helper()
	ctx := t.Context()
	errs := map[string]error{
		"Load":   errorOf(r.Load(ctx, record.ID)),
		"Touch":  errorOf(r.Touch(ctx, record.ID, record.Owner)),
		"Update": r.Update(ctx, record),
		"Delete": errorOf(r.Delete(ctx, record.ID)),
	}
	for _, stream := range []store.StreamID{{Session: record.ID}, named(record.ID)} {
		cursor := store.Cursor{Stream: stream, Epoch: 1}
		errs["Open "+stream.Name] = errorOf(r.Open(ctx, stream, store.Lease{ID: running, TTL: long}))
		errs["Append "+stream.Name] = errorOf(r.Append(ctx, stream, plain("x")))
		errs["leased Append "+stream.Name] = errorOf(r.Append(ctx, stream, leased(running, "x")))
		errs["Claim "+stream.Name] = errorOf(r.Claim(ctx, stream, store.Claim{Prime: true, TTL: long}))
		errs["Since "+stream.Name] = errorOf(r.Since(ctx, cursor))
		errs["Release "+stream.Name] = r.Release(ctx, cursor)
	}
	require.NoError(t, r.AppendAll(ctx, []byte("x"), func(s store.Session) bool {
		assert.NotEqual(t, record.ID, s.ID, "AppendAll offers a session that is gone")
		return false
	}))
	errs["the last Load"] = errorOf(r.Load(ctx, record.ID))
	for method, err := range errs {
		require.ErrorIs(t, err, store.ErrNotFound, method)
	}
}

func unknownSession(t suite) {
	a, b := t.open()
	a.create(long)
	t.requireGone(b, newRecord(long))
}

func deleteOnce(t suite) {
	a, b := t.open()
	stream, bystander := a.call(), a.call()
	a.append(stream, leased(running, "x"))
	a.append(bystander, leased(running, "kept"))
	a.hold(stream)
	record := a.load(stream.Session)
	record.Data = []byte("last")
	record = a.update(record)

	got := make([]store.Session, 8)
	won := t.winners(race(len(got), a, b, func(i int, s store.Store) (err error) {
		got[i], err = s.Delete(t.Context(), record.ID)
		return err
	}), store.ErrNotFound)
	require.Len(t, won, 1)
	assert.Equal(t, record, got[won[0]])
	t.requireGone(a, record)
	t.requireGone(b, record)
	assert.Equal(t, []string{"kept"}, texts(b.replay(bystander)))
}

func noResurrection(t suite) {
	a, b := t.open()
	ctx := t.Context()
	for range 10 {
		record := a.create(long)
		listening := store.StreamID{Session: record.ID}
		steps := []func(store.Store) error{
			func(s store.Store) error { return s.Update(ctx, record) },
			func(s store.Store) error { return errorOf(s.Touch(ctx, record.ID, owner)) },
			func(s store.Store) error { return errorOf(s.Delete(ctx, record.ID)) },
			func(s store.Store) error { return errorOf(s.Append(ctx, listening, plain("x"))) },
			func(s store.Store) error { return errorOf(s.Claim(ctx, listening, store.Claim{TTL: long})) },
			func(s store.Store) error {
				return errorOf(s.Open(ctx, named(record.ID), store.Lease{ID: running, TTL: long}))
			},
			func(s store.Store) error { return s.AppendAll(ctx, []byte("x"), everyone) },
		}
		t.winners(race(len(steps), a, b, func(i int, s store.Store) error { return steps[i](s) }), store.ErrNotFound)
		t.requireGone(b, record)
	}
	assert.NoError(t, a.Create(ctx, newRecord(long), 1), "a deleted session still counts")
}

func everyone(store.Session) bool { return true }

func sessionLimit(t suite) {
	a, b := t.open()
	first, refused := newRecord(long), newRecord(long)
	require.NoError(t, a.Create(t.Context(), first, 2))
	require.NoError(t, b.Create(t.Context(), newRecord(long), 2))
	require.ErrorIs(t, a.Create(t.Context(), refused, 2), store.ErrFull)
	t.requireGone(a, refused)

	a.delete(first.ID)
	assert.NoError(t, b.Create(t.Context(), newRecord(long), 2), "Delete frees a place")
	assert.ErrorIs(t, b.Create(t.Context(), newRecord(long), 2), store.ErrFull)
	assert.NoError(t, b.Create(t.Context(), newRecord(long), 3), "the limit is that of the call")
}

func contendedLimit(t suite) {
	const limit = 5
	a, b := t.open()
	assert.Len(t, t.winners(race(4*limit, a, b, func(_ int, s store.Store) error {
		return s.Create(t.Context(), newRecord(long), limit)
	}), store.ErrFull), limit)
}
