package storetest

import (
	"errors"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store"
)

func leases(t suite) {
	t.run(map[string]func(suite){
		"SerialDropsRepeats":           serialDropsRepeats,
		"RacingRepeatsCountOnce":       racingRepeats,
		"UnknownLeaseIsSettled":        unknownLease,
		"OnlyTheFirstFinalCounts":      firstFinal,
		"StreamFinishesWithItsLast":    lastLeaseFinishes,
		"ListeningStreamNeverFinishes": listeningLeases,
		"LapsedIsListedUntilSettled":   lapsedLease,
		"OpenRenews": renews(func(r replica, stream store.StreamID) {
			r.lease(stream, running, long) // the first TTL stays, or the lease would not lapse again
		}),
		"EmptyBatchRenews": renews(func(r replica, stream store.StreamID) { r.append(stream, leased(running)) }),
		"RepeatRenews": renews(func(r replica, stream store.StreamID) {
			r.append(stream, serial(1, leased(running, "x")))
		}),
	})
}

func serial(n uint64, batch store.Batch) store.Batch {
	batch.Serial = n
	return batch
}

func serialDropsRepeats(t suite) {
	a, b := t.open()
	stream := a.call()
	a.lease(stream, "other", long)
	cursor := a.hold(stream)
	a.append(stream, serial(1, leased(running, "1")))
	b.append(stream, serial(1, leased(running, "repeat")))
	a.append(stream, serial(10, leased(running, "10")))
	a.append(stream, serial(9, leased(running, "older")))
	a.append(stream, leased(running, "unnumbered"))
	a.append(stream, leased(running, "unnumbered"))
	b.lease(stream, running, long)
	repeat := serial(10, final(running, "repeat"))
	repeat.Disconnect = time.Second
	a.append(stream, repeat)
	a.append(stream, serial(1, leased("other", "other")))

	page := a.drain(&cursor)
	assert.Equal(t, []string{"1", "10", "unnumbered", "unnumbered", "other"}, texts(page))
	assert.Equal(t, 2, page.Leases)
	assert.Zero(t, page.Disconnect)
}

func racingRepeats(t suite) {
	a, b := t.open()
	stream := a.call()
	require.NoError(t, errors.Join(race(8, a, b, func(_ int, s store.Store) error {
		return errorOf(s.Append(t.Context(), stream, serial(1, leased(running, "x", "y"))))
	})...))
	assert.Equal(t, []string{"x", "y"}, texts(b.replay(stream)))
}

func unknownLease(t suite) {
	a, b := t.open()
	call := a.call()
	listening := store.StreamID{Session: call.Session}
	assert.ErrorIs(t, errorOf(b.Append(t.Context(), call, final("unknown", "x"))), store.ErrSettled)
	assert.ErrorIs(t, errorOf(b.Append(t.Context(), listening, leased(running, "x"))), store.ErrSettled,
		"a lease belongs to one stream")
	assert.Zero(t, a.replay(call).Next)
	assert.Zero(t, a.replay(listening).Next)
}

func firstFinal(t suite) {
	a, b := t.open()
	stream := a.call()
	won := t.winners(race(8, a, b, func(i int, s store.Store) error {
		return errorOf(s.Append(t.Context(), stream, serial(uint64(i%2), final(running, strconv.Itoa(i)))))
	}), store.ErrSettled)
	require.Len(t, won, 1)

	for _, batch := range []store.Batch{leased(running), leased(running, "late"), plain("late")} {
		assert.ErrorIs(t, errorOf(b.Append(t.Context(), stream, batch)), store.ErrSettled)
	}
	for _, id := range []string{running, "other"} {
		assert.ErrorIs(t, errorOf(b.Open(t.Context(), stream, store.Lease{ID: id, TTL: long})), store.ErrSettled)
	}
	page := a.replay(stream)
	assert.Equal(t, []string{strconv.Itoa(won[0])}, texts(page))
	assert.True(t, page.Finished)
}

func lastLeaseFinishes(t suite) {
	a, b := t.open()
	stream := a.call()
	b.lease(stream, "other", long)
	b.lease(stream, "other", long)
	cursor := a.hold(stream)
	assert.Equal(t, 2, a.since(cursor).Leases)

	a.append(stream, final(running, "response"))
	page := a.drain(&cursor)
	assert.Equal(t, 1, page.Leases)
	assert.False(t, page.Finished)

	b.append(stream, final("other"))
	page = a.drain(&cursor)
	assert.Empty(t, page.Events)
	assert.Zero(t, page.Leases)
	assert.True(t, page.Finished)
}

func listeningLeases(t suite) {
	a, b := t.open()
	stream := a.listening()
	ids := []string{"1", "2", binary()}
	for _, id := range ids {
		a.lease(stream, id, long)
	}
	cursor := b.hold(stream)
	for i, id := range ids {
		assert.Equal(t, len(ids)-i, b.since(cursor).Leases)
		a.append(stream, serial(1, final(id, id)))
		assert.ErrorIs(t, errorOf(b.Append(t.Context(), stream, final(id, "again"))), store.ErrSettled)
	}
	page := b.drain(&cursor)
	assert.Equal(t, ids, texts(page))
	assert.Zero(t, page.Leases)
	assert.False(t, page.Finished)
	assert.False(t, b.claim(stream, store.Claim{}).Finished)
	a.lease(stream, "next", long)
}

func lapsedLease(t suite) {
	a, b := t.open()
	stream := a.listening()
	a.lease(stream, running, long)
	cursor := b.hold(stream)
	dead := []store.Lease{{ID: "1", TTL: brief, Note: []byte(binary())}, {ID: binary(), TTL: brief, Note: []byte("2")}}
	opened := time.Now()
	for _, lease := range dead {
		require.NoError(t, errorOf(a.Open(t.Context(), stream, lease)))
		require.NoError(t, errorOf(a.Open(t.Context(), stream, store.Lease{ID: lease.ID, TTL: long, Note: []byte("ignored")})))
	}
	t.awaitAfter(opened, brief, "a lapse", func() bool { return len(b.since(cursor).Lapsed) > 0 })
	t.await("both lapses", func() bool {
		a.append(stream, leased(running)) // renews its own lease alone
		return len(b.since(cursor).Lapsed) >= len(dead)
	})
	page := b.since(cursor)
	assert.ElementsMatch(t, dead, page.Lapsed)
	assert.Equal(t, 3, page.Leases)

	b.append(stream, final(dead[0].ID, "error"))
	assert.ErrorIs(t, errorOf(a.Append(t.Context(), stream, final(dead[0].ID, "response"))), store.ErrSettled)
	page = b.drain(&cursor)
	assert.Equal(t, []string{"error"}, texts(page))
	assert.Equal(t, dead[1:], page.Lapsed)
	assert.Equal(t, 2, page.Leases)
}

// renews lets the lease lapse first, which shows too that a lapsed lease is still open.
func renews(renew func(replica, store.StreamID)) func(suite) {
	return func(t suite) {
		a, b := t.open()
		stream := named(a.create(long).ID)
		a.lease(stream, running, brief)
		a.append(stream, serial(1, leased(running, "x")))
		cursor := b.hold(stream)
		lapsed := func() bool { return len(b.since(cursor).Lapsed) > 0 }
		t.await("the lapse", lapsed)
		assert.False(t, b.drain(&cursor).Finished, "a lapse does not finish the stream")

		renewed := time.Now()
		renew(a, stream)
		t.awaitAfter(renewed, brief, "the next lapse", lapsed)
	}
}
