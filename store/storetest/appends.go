package storetest

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store"
)

func appends(t suite) {
	t.run(map[string]func(suite){
		"EachStreamCountsFromOne":         streamsCountApart,
		"DataIsOpaque":                    dataIsOpaque,
		"ConcurrentBatchesStayWhole":      concurrentBatches,
		"UnopenedStreamIsNotFound":        unopenedStream,
		"AppendAllReachesTheWanted":       appendAllWanted,
		"AppendAllReachesEverySession":    appendAllMany,
		"AppendAllLeavesTheRecordsIntact": appendAllRecords,
	})
}

func streamsCountApart(t suite) {
	a, b := t.open()
	first := a.call()
	streams := []store.StreamID{first, {Session: first.Session}, {Session: first.Session, Name: "call-10"}, a.call()}
	for i, stream := range streams {
		a.lease(stream, running, long)
		a.append(stream, leased(running, strconv.Itoa(i), "b"))
	}
	for _, stream := range streams {
		b.append(stream, leased(running))
		b.append(stream, leased(running, "c"))
	}
	for i, stream := range streams {
		cursor := b.hold(stream)
		page := b.drain(&cursor)
		assert.Equal(t, []string{strconv.Itoa(i), "b", "c"}, texts(page))
		assert.Equal(t, span(1, 3), numbers(page))
	}
}

func dataIsOpaque(t suite) {
	a, b := t.open()
	stream := a.call()
	data := []string{"", binary(), "", "0", "007", "null", "a\r\n\r\nb", ""}
	a.append(stream, leased(running, data...))
	a.append(stream, store.Batch{Lease: running, Events: [][]byte{nil}})
	a.append(stream, final(running, data...))
	assert.Equal(t, append(append(data, ""), data...), texts(b.replay(stream)))
}

func concurrentBatches(t suite) {
	const senders, batches, size = 4, 15, 3
	a, b := t.open()
	stream := a.listening()
	label := func(sender, n int) string { return fmt.Sprintf("%d:%d", sender, n) }
	require.NoError(t, errors.Join(race(senders, a, b, func(i int, s store.Store) error {
		for n := 0; n < batches*size; n += size {
			if _, err := s.Append(t.Context(), stream, plain(label(i, n), label(i, n+1), label(i, n+2))); err != nil {
				return err
			}
		}
		return nil
	})...))

	page := a.replay(stream)
	require.Equal(t, span(1, senders*batches*size), numbers(page))
	got, next := texts(page), make([]int, senders)
	for i, text := range got {
		sender := int(got[i-i%size][0] - '0')
		require.Equal(t, label(sender, next[sender]), text, "event %d", i+1)
		next[sender]++
	}
}

// requireNoStream tries every method but Open on the stream of a cursor, and then that none created it.
func (t suite) requireNoStream(r replica, cursor store.Cursor) {
	t.Helper()
	ctx, stream := t.Context(), cursor.Stream
	for method, err := range map[string]error{
		"Append":         errorOf(r.Append(ctx, stream, leased(running, "x"))),
		"plain Append":   errorOf(r.Append(ctx, stream, plain("x"))),
		"Claim":          errorOf(r.Claim(ctx, stream, store.Claim{Prime: true, TTL: long})),
		"Since":          errorOf(r.Since(ctx, cursor)),
		"Release":        r.Release(ctx, cursor),
		"the last Claim": errorOf(r.Claim(ctx, stream, store.Claim{Resume: true, After: 99, TTL: long})),
	} {
		require.ErrorIs(t, err, store.ErrNoStream, method)
	}
}

func unopenedStream(t suite) {
	a, b := t.open()
	a.call()
	t.requireNoStream(b, store.Cursor{Stream: named(a.create(long).ID), Epoch: 1})
}

func appendAllWanted(t suite) {
	a, b := t.open()
	require.NoError(t, a.AppendAll(t.Context(), []byte("to no one"), everyone))
	call, other := a.call(), b.listening()
	wanted := store.StreamID{Session: call.Session}
	a.append(wanted, plain("before"))
	for _, data := range []string{binary(), ""} {
		require.NoError(t, b.AppendAll(t.Context(), []byte(data), func(s store.Session) bool { return s.ID == wanted.Session }))
	}
	a.append(wanted, plain("after"))

	assert.Equal(t, []string{"before", binary(), "", "after"}, texts(a.replay(wanted)))
	assert.Empty(t, a.replay(call).Events)
	assert.Empty(t, a.replay(other).Events)
}

func appendAllMany(t suite) {
	a, b := t.open()
	streams := make([]store.StreamID, 150)
	for i := range streams {
		streams[i] = []replica{a, b}[i%2].listening()
	}
	require.NoError(t, a.AppendAll(t.Context(), []byte("x"), everyone))
	for _, stream := range streams {
		require.EqualValues(t, 1, b.claim(stream, store.Claim{}).Last)
	}
}

func appendAllRecords(t suite) {
	a, b := t.open()
	changed := a.create(long)
	changed.Data = []byte("changed")
	want := []store.Session{a.update(changed), b.create(long)}

	var offered []store.Session
	require.NoError(t, b.AppendAll(t.Context(), []byte("x"), func(s store.Session) bool {
		offered = append(offered, s)
		return true
	}))
	assert.ElementsMatch(t, want, offered)
	assert.Equal(t, want, []store.Session{a.load(want[0].ID), a.load(want[1].ID)})
}
