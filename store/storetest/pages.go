package storetest

import (
	"bytes"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store"
)

func pages(t suite) {
	t.run(map[string]func(suite){
		"ManySmallEventsArriveOnce":      backlog(10_000, 8),
		"LargeEventsArriveOnce":          backlog(12, 100<<10),
		"OnlyThePageIsDelivered":         pageIsDelivered,
		"SinceMayBeRepeated":             repeatedSince,
		"PageCarriesTheSessionVersion":   pageVersion,
		"DisconnectEndsThePage":          disconnectEndsPage,
		"DisconnectNeedsNoEvent":         disconnectAlone,
		"DisconnectWaitsForTheBacklog":   disconnectAfterBacklog,
		"DisconnectIsForThePresentAlone": disconnectIsForgotten,
	})
}

// backlog appends one batch, so a store must also take more events than a script has room for arguments.
func backlog(n, size int) func(suite) {
	return func(t suite) {
		a, b := t.open()
		stream, batch := a.call(), filler(running, n, size)
		a.append(stream, batch)
		a.append(stream, final(running, "response"))

		page := b.replay(stream)
		require.Len(t, numbers(page), n+1)
		for i, data := range append(batch.Events, []byte("response")) {
			require.True(t, page.Events[i].Seq == uint64(i+1) && bytes.Equal(data, page.Events[i].Data), "event %d", i+1)
		}
		assert.EqualValues(t, n+1, page.Next)
		assert.True(t, page.Finished)
	}
}

func pageIsDelivered(t suite) {
	const n = 12
	a, b := t.open()
	stream := a.listening()
	a.append(stream, filler("", n, 100<<10))
	page := a.since(a.hold(stream))
	require.NotEmpty(t, page.Events)
	assert.Equal(t, span(1, page.Next), numbers(page))
	assert.Equal(t, page.Next < n, page.More)
	assert.Equal(t, page.Next, b.hold(stream).Seq)
}

func repeatedSince(t suite) {
	a, _ := t.open()
	stream := a.listening()
	a.append(stream, plain("1", "2"))
	start := a.hold(stream)
	for range 2 {
		cursor := start
		assert.Equal(t, []string{"1", "2"}, texts(a.drain(&cursor)))
		page := a.since(cursor)
		assert.Empty(t, page.Events)
		assert.EqualValues(t, 2, page.Next)
		assert.False(t, page.More)
	}
}

func pageVersion(t suite) {
	a, b := t.open()
	stream := a.call()
	cursors := []store.Cursor{a.hold(stream), a.hold(store.StreamID{Session: stream.Session})}
	for version := range uint64(2) {
		for _, cursor := range cursors {
			assert.Equal(t, version+1, a.since(cursor).Version)
		}
		b.update(b.load(stream.Session))
	}
}

func disconnect(after time.Duration, batch store.Batch) store.Batch {
	batch.Disconnect = after
	return batch
}

func disconnectEndsPage(t suite) {
	const retry = 1500 * time.Millisecond
	a, b := t.open()
	stream := a.call()
	cursor := a.hold(stream)
	b.append(stream, disconnect(retry, leased(running, "1", "2")))
	b.append(stream, disconnect(time.Minute, leased(running, "3")))
	b.append(stream, final(running, "4"))

	for _, want := range [][]string{{"1", "2"}, nil} {
		page := a.drain(&cursor)
		assert.Equal(t, want, texts(page))
		assert.EqualValues(t, 2, page.Next)
		assert.Equal(t, retry, page.Disconnect)
		assert.True(t, page.More)
		assert.False(t, page.Finished)
	}

	cursor = b.hold(stream)
	page := b.drain(&cursor)
	assert.Equal(t, []string{"3", "4"}, texts(page))
	assert.Zero(t, page.Disconnect)
	assert.True(t, page.Finished)
}

func disconnectAlone(t suite) {
	a, b := t.open()
	stream := a.listening()
	cursor := a.hold(stream)
	b.append(stream, disconnect(-time.Second, plain()))
	assert.Zero(t, a.since(cursor).Disconnect)

	b.append(stream, disconnect(time.Second, plain()))
	b.append(stream, plain("later"))
	page := a.since(cursor)
	assert.Equal(t, time.Second, page.Disconnect)
	assert.Empty(t, page.Events)
	assert.Zero(t, page.Next)
}

func disconnectAfterBacklog(t suite) {
	a, b := t.open()
	stream := a.listening()
	cursor := a.hold(stream)
	b.append(stream, disconnect(time.Second, filler("", 12, 100<<10)))
	page := a.drain(&cursor)
	assert.Equal(t, span(1, 12), numbers(page))
	assert.Equal(t, time.Second, page.Disconnect)
}

func disconnectIsForgotten(t suite) {
	a, b := t.open()
	stream := a.listening()
	a.append(stream, disconnect(time.Second, plain("to no holder")))
	assert.Zero(t, b.replay(stream).Disconnect)

	a.append(stream, disconnect(time.Second, plain("to a holder that never reads it")))
	a.append(stream, plain("later"))
	page := a.replay(stream)
	assert.Equal(t, span(1, 3), numbers(page))
	assert.Zero(t, page.Disconnect)
}
