package storetest

import (
	"errors"
	"math"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store"
)

func claims(t suite) {
	t.run(map[string]func(suite){
		"NewerHolderReplacesOlder":     newerHolder,
		"RacingClaimsLeaveOneHolder":   racingClaims,
		"BeginsAfterTheDeliveredMark":  deliveredMark,
		"ResumeBeginsWhereItSays":      resume,
		"AheadChangesNothing":          ahead,
		"PrimeAppendsAnEmptyEvent":     prime,
		"FinishedStreamIsNotPrimed":    finishedIsNotPrimed,
		"ReleaseHandsBackTheUnsent":    releaseHandsBack,
		"ReleaseOfAPastEpochIsIgnored": staleRelease,
	})
}

func newerHolder(t suite) {
	a, b := t.open()
	stream := a.call()
	a.append(stream, leased(running, "x"))
	listening := a.hold(store.StreamID{Session: stream.Session})
	older := a.hold(stream)
	newer := b.hold(stream)
	assert.Equal(t, stream, newer.Stream)
	assert.Greater(t, newer.Epoch, older.Epoch)
	assert.ErrorIs(t, errorOf(a.Since(t.Context(), older)), store.ErrReplaced)
	assert.NoError(t, errorOf(a.Since(t.Context(), listening)), "each stream has its own holder")

	b.release(newer)
	assert.ErrorIs(t, errorOf(a.Since(t.Context(), older)), store.ErrReplaced)
	newest := a.hold(stream)
	assert.Greater(t, newest.Epoch, newer.Epoch)
	assert.Zero(t, newest.Seq)
}

func racingClaims(t suite) {
	a, b := t.open()
	stream := a.listening()
	holds := make([]store.Hold, 8)
	require.NoError(t, errors.Join(race(len(holds), a, b, func(i int, s store.Store) (err error) {
		holds[i], err = s.Claim(t.Context(), stream, store.Claim{Prime: true, TTL: long})
		return err
	})...))

	var primed []uint64
	for _, hold := range holds {
		primed = append(primed, hold.Last+1)
	}
	assert.ElementsMatch(t, span(1, uint64(len(holds))), primed, "each claim has its own priming event")
	won := t.winners(race(len(holds), a, b, func(i int, s store.Store) error {
		return errorOf(s.Since(t.Context(), holds[i].Cursor))
	}), store.ErrReplaced)
	require.Len(t, won, 1)
	assert.EqualValues(t, len(holds)-1, holds[won[0]].Last, "the last claim holds the stream")
}

func deliveredMark(t suite) {
	a, b := t.open()
	stream := a.listening()
	a.append(stream, plain("1", "2"))
	a.hold(stream)
	older := a.hold(stream)
	assert.Zero(t, older.Seq, "a claim delivers nothing")
	a.drain(&older)
	a.append(stream, plain("3"))

	b.hold(stream)
	require.ErrorIs(t, errorOf(a.Since(t.Context(), older)), store.ErrReplaced)
	hold := b.claim(stream, store.Claim{After: 99}) // means nothing without Resume
	assert.EqualValues(t, 2, hold.Cursor.Seq)
	assert.EqualValues(t, 3, hold.Last)
	assert.Equal(t, []string{"3"}, texts(b.drain(&hold.Cursor)))
}

func resume(t suite) {
	a, b := t.open()
	stream := a.listening()
	a.append(stream, plain("1", "2", "3"))
	for _, after := range []uint64{2, 0, 3, 1} {
		hold := a.claim(stream, store.Claim{Resume: true, After: after})
		assert.Equal(t, after, hold.Cursor.Seq)
		assert.EqualValues(t, 3, hold.Last)
		assert.Equal(t, span(after+1, 3), numbers(a.drain(&hold.Cursor)))

		a.claim(stream, store.Claim{Resume: true, After: after})
		assert.Equal(t, after, b.hold(stream).Seq, "a resume moves the delivered mark")
	}
}

func ahead(t suite) {
	a, b := t.open()
	stream := a.listening()
	cursor := a.hold(stream)
	batch := plain("1", "2")
	batch.Disconnect = time.Second
	a.append(stream, batch)
	refuse := func() {
		for _, seq := range []uint64{3, 10, 1 << 53, math.MaxUint64} {
			_, err := b.Claim(t.Context(), stream, store.Claim{Resume: true, After: seq, Prime: true, TTL: long})
			assert.ErrorIs(t, err, store.ErrAhead, "Claim after %d", seq)
			_, err = a.Since(t.Context(), store.Cursor{Stream: stream, Epoch: cursor.Epoch, Seq: seq})
			assert.ErrorIs(t, err, store.ErrAhead, "Since %d", seq)
		}
	}
	refuse()
	page := a.drain(&cursor)
	assert.Equal(t, []string{"1", "2"}, texts(page))
	assert.Equal(t, time.Second, page.Disconnect)
	assert.False(t, page.More)

	cursor = a.claim(stream, store.Claim{Resume: true, After: 1}).Cursor
	refuse()
	assert.EqualValues(t, 1, b.hold(stream).Seq)
}

func prime(t suite) {
	a, b := t.open()
	stream := a.call()
	hold := a.claim(stream, store.Claim{Prime: true})
	assert.Zero(t, hold.Last)
	assert.Zero(t, hold.Cursor.Seq)
	a.append(stream, leased(running, "missed"))

	hold = b.claim(stream, store.Claim{Resume: true, After: 1, Prime: true})
	assert.EqualValues(t, 2, hold.Last)
	assert.False(t, hold.Finished)
	a.append(stream, leased(running, "live"))
	assert.Equal(t, []string{"missed", "", "live"}, texts(b.drain(&hold.Cursor)))
	assert.Equal(t, []string{"", "missed", "", "live"}, texts(b.replay(stream)))
}

func finishedIsNotPrimed(t suite) {
	a, b := t.open()
	stream := a.call()
	a.append(stream, final(running, "response"))
	hold := b.claim(stream, store.Claim{Prime: true})
	assert.True(t, hold.Finished)
	assert.EqualValues(t, 1, hold.Last)
	page := b.drain(&hold.Cursor)
	assert.Equal(t, []string{"response"}, texts(page))
	assert.True(t, page.Finished)
}

func releaseHandsBack(t suite) {
	a, b := t.open()
	stream := a.listening()
	a.append(stream, plain("1", "2", "3"))
	cursor := a.hold(stream)
	a.drain(&cursor)
	cursor.Seq = 1
	a.release(cursor)

	cursor = b.hold(stream)
	assert.Equal(t, []string{"2", "3"}, texts(b.drain(&cursor)))
	b.release(cursor)
	assert.EqualValues(t, 3, a.hold(stream).Seq)
}

func staleRelease(t suite) {
	a, b := t.open()
	stream := a.listening()
	a.append(stream, plain("1", "2"))
	older := a.hold(stream)
	newer := b.hold(stream)
	b.drain(&newer)
	a.release(older)
	assert.EqualValues(t, 2, a.hold(stream).Seq)
}
