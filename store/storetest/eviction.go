package storetest

import (
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store"
)

const (
	bound       = 16 << 10 // the MaxStreamBytes of the tests that reach it
	maxOverhead = 256      // what a store may add to the size of an event
	unit        = 1 << 10  // the size of their events

	// Of such events, a full stream has at least fewest and at most most.
	fewest = bound / (unit + maxOverhead)
	most   = bound / unit
	flood  = 3 * most
)

func eviction(t suite) {
	t.run(map[string]func(suite){
		"OldestGoFirstAndLeaveAGap":     oldestGoFirst,
		"DeliveredGoFirst":              deliveredGoFirst,
		"StreamsHaveTheirOwnBounds":     boundsApart,
		"ResponseOutlastsMessages":      responseOutlasts,
		"ResponsesHaveTheirOwnBound":    responsesAreBounded,
		"NewestStaysWhateverItsSize":    oversized,
		"LeaseSparesALiveHolder":        leaseSparesHolder,
		"LeaseSparesNoReleasedHolder":   leaseSparesNoOther,
		"PlainAppendSparesNoHolder":     plainSparesNone,
		"AppendAllSparesNoHolder":       appendAllSparesNone,
		"PrimingEvictsNothingUnread":    primingSpares,
		"DisconnectOutlastsItsEviction": disconnectEvicted,
	})
}

func (t suite) openBounded() (a, b replica) { return t.openWith(Limits{MaxStreamBytes: bound}) }

// requireFull checks that the events of size [unit] which were kept are a full stream's worth, and end at last.
func (t suite) requireFull(kept []uint64, last uint64) {
	t.Helper()
	require.GreaterOrEqual(t, len(kept), fewest, "too much was evicted")
	require.LessOrEqual(t, len(kept), most, "too little was evicted")
	require.Equal(t, span(last-uint64(len(kept))+1, last), kept)
}

func oldestGoFirst(t suite) {
	a, b := t.openBounded()
	stream := a.listening()
	for range flood {
		a.append(stream, filler("", 1, unit))
	}
	cursor := b.hold(stream)
	assert.Zero(t, cursor.Seq, "eviction moves no mark, so that the holder sees the gap")
	t.requireFull(numbers(b.drain(&cursor)), flood)

	cursor = a.claim(stream, store.Claim{Resume: true, After: 2}).Cursor
	assert.EqualValues(t, 2, cursor.Seq)
	t.requireFull(numbers(a.drain(&cursor)), flood)
}

func deliveredGoFirst(t suite) {
	a, b := t.openBounded()
	stream := a.listening()
	cursor := b.hold(stream)
	for range 4 {
		a.append(stream, filler("", fewest, unit))
		want := span(cursor.Seq+1, cursor.Seq+fewest)
		assert.Equal(t, want, numbers(b.drain(&cursor)))
	}
	t.requireFull(numbers(a.replay(stream)), cursor.Seq)
}

func boundsApart(t suite) {
	a, b := t.openBounded()
	call := a.call()
	a.append(call, filler(running, fewest, unit))
	a.append(store.StreamID{Session: call.Session}, filler("", flood, unit))
	assert.Equal(t, span(1, fewest), numbers(b.replay(call)))
}

func responseOutlasts(t suite) {
	a, b := t.openBounded()
	stream := a.listening()
	a.lease(stream, running, long)
	a.append(stream, leased(running, "progress"))
	a.append(stream, final(running, "response"))
	a.append(stream, plain("message"))
	a.append(stream, final("", "response without a lease"))
	a.append(stream, filler("", flood, unit))

	page := b.replay(stream)
	require.Greater(t, len(page.Events), 2)
	assert.Equal(t, []string{"response", "response without a lease"}, texts(page)[:2])
	assert.Equal(t, []uint64{2, 4}, numbers(page)[:2])
	t.requireFull(numbers(page)[2:], 4+flood)
}

func responsesAreBounded(t suite) {
	a, b := t.openBounded()
	stream := a.listening()
	a.append(stream, plain("message"))
	for range flood {
		a.append(stream, final("", strings.Repeat("r", unit)))
	}
	kept := numbers(b.replay(stream))
	require.Contains(t, kept, uint64(1), "responses evict no message")
	t.requireFull(kept[1:], 1+flood)
}

func oversized(t suite) {
	a, b := t.openBounded()
	stream, huge := a.call(), strings.Repeat("x", 3*bound)
	a.append(stream, leased(running, "small", huge, huge))
	a.append(stream, leased(running))
	a.append(stream, final(running, "small", huge))

	page := b.replay(stream)
	require.Equal(t, []uint64{3, 5}, numbers(page))
	assert.True(t, texts(page)[0] == huge && texts(page)[1] == huge, "an oversized event is whole")
	assert.True(t, page.Finished)
}

func leaseSparesHolder(t suite) {
	a, b := t.openBounded()
	stream := a.call()
	cursor := b.hold(stream)
	a.append(stream, filler(running, flood, unit))
	a.append(stream, filler(running, flood, unit))
	assert.Equal(t, span(1, 2*flood), numbers(b.drain(&cursor)))

	a.append(stream, filler(running, 1, unit))
	t.requireFull(numbers(b.replay(stream)), 2*flood+1)

	cursor = b.hold(stream)
	responses := filler(running, flood, unit)
	responses.Final = true
	a.append(stream, responses)
	assert.Equal(t, span(2*flood+2, 3*flood+1), numbers(b.drain(&cursor)))
}

func leaseSparesNoOther(t suite) {
	a, b := t.openBounded()
	stream := a.call()
	b.release(b.hold(stream))
	a.append(stream, filler(running, flood, unit))
	t.requireFull(numbers(b.replay(stream)), flood)
}

func plainSparesNone(t suite) {
	a, b := t.openBounded()
	stream := a.listening()
	cursor := b.hold(stream)
	a.append(stream, filler("", flood, unit))
	t.requireFull(numbers(b.drain(&cursor)), flood)
}

func appendAllSparesNone(t suite) {
	a, b := t.openBounded()
	cursor := b.hold(a.listening())
	for range flood {
		require.NoError(t, a.AppendAll(t.Context(), make([]byte, unit), everyone))
	}
	t.requireFull(numbers(b.drain(&cursor)), flood)
}

func primingSpares(t suite) {
	a, b := t.openBounded()
	stream := a.listening()
	a.append(stream, filler("", 1, 2*bound))
	cursor := b.claim(stream, store.Claim{Prime: true}).Cursor
	assert.Equal(t, span(1, 2), numbers(b.drain(&cursor)))

	// The event is delivered by now, but a resume from before it makes it unread again.
	cursor = a.claim(stream, store.Claim{Resume: true, Prime: true}).Cursor
	assert.Equal(t, span(1, 3), numbers(a.drain(&cursor)))
}

func disconnectEvicted(t suite) {
	a, b := t.openBounded()
	stream := a.listening()
	cursor := b.hold(stream)
	a.append(stream, disconnect(long, plain("1", "2")))
	a.append(stream, filler("", flood, unit))

	page := b.since(cursor)
	assert.Empty(t, page.Events)
	assert.EqualValues(t, 2, page.Next)
	assert.Equal(t, long, page.Disconnect)
}
