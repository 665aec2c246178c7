package storetest

import (
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/store"
)

func lagging(t suite) {
	t.run(map[string]func(suite){
		"BeginsAtAQuarterUnread": lagsAtAQuarter,
		"CountsResponsesToo":     responsesLag,
		"NeedsAHolder":           lagNeedsHolder,
		"EndsWithTheHold":        holdLapses,
	})
}

func lagsAtAQuarter(t suite) {
	a, b := t.openBounded()
	stream := a.call()
	cursor := b.hold(stream)
	assert.False(t, a.append(stream, filler(running, 1, bound/4-2*maxOverhead)).Lagging)
	assert.True(t, a.append(stream, serial(1, filler(running, 1, 2*maxOverhead))).Lagging)
	assert.True(t, a.append(stream, serial(1, leased(running, "repeat"))).Lagging)
	assert.True(t, a.append(stream, leased(running)).Lagging)
	assert.True(t, a.lease(stream, running, long).Lagging)

	b.drain(&cursor)
	assert.False(t, a.append(stream, leased(running)).Lagging)
	assert.False(t, a.lease(stream, running, long).Lagging)
}

func responsesLag(t suite) {
	a, b := t.openBounded()
	stream := a.listening()
	b.hold(stream)
	batch := filler("", 1, bound/8)
	assert.False(t, a.append(stream, batch).Lagging)
	batch.Final = true
	assert.True(t, a.append(stream, batch).Lagging)
	assert.True(t, a.append(stream, plain()).Lagging)
}

func lagNeedsHolder(t suite) {
	a, b := t.openBounded()
	stream := a.call()
	lags := func() bool { return a.append(stream, leased(running)).Lagging }
	assert.False(t, a.append(stream, filler(running, 1, bound/2)).Lagging)

	older := b.hold(stream)
	newer := a.hold(stream)
	assert.True(t, lags())
	b.release(older)
	assert.True(t, lags(), "a former holder cannot give up the hold")
	a.release(newer)
	assert.False(t, lags())

	b.hold(stream)
	cursor := a.holdWithoutTTL(stream)
	assert.False(t, lags(), "a holder without a TTL is never live")
	a.drain(&cursor)
	assert.False(t, a.append(stream, filler(running, 1, bound/2)).Lagging)
}

func holdLapses(t suite) {
	a, b := t.openBounded()
	stream := a.call()
	lapsed := func() bool { return !a.append(stream, leased(running)).Lagging }
	a.append(stream, filler(running, 1, bound/2))
	claimed := time.Now()
	cursor := b.claim(stream, store.Claim{TTL: brief}).Cursor
	t.awaitAfter(claimed, brief, "the end of the hold", lapsed)

	read := time.Now()
	b.drain(&cursor)
	a.append(stream, filler(running, 1, bound/2))
	t.awaitAfter(read, brief, "the end of the renewed hold", lapsed)

	a.append(stream, filler(running, flood, unit))
	t.requireFull(numbers(b.drain(&cursor)), 2+flood)
}
