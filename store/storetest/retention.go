package storetest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store"
)

func retention(t suite) {
	t.run(map[string]func(suite){
		"BeginsWhenTheStreamFinishes":  keptAfterFinish,
		"BeginsWhenTheLeaseLapses":     keptAfterLapse,
		"WaitsForTheLongestLease":      keptForLongestLease,
		"IgnoresALongerLeaseThatEnded": keptAfterSettledLease,
		"SparesTheListeningStream":     listeningIsKept,
	})
}

// dropped looks by reading, which must not prolong the retention.
func (r replica) dropped(stream store.StreamID) bool {
	r.t.Helper()
	hold, err := r.Claim(r.t.Context(), stream, store.Claim{Resume: true, TTL: long})
	if err == nil {
		_, err = r.Since(r.t.Context(), hold.Cursor)
	}
	if err != nil {
		require.ErrorIs(r.t, err, store.ErrNoStream)
	}
	return err != nil
}

// outwait waits until a stream that is left alone now would be dropped.
func (t suite) outwait(r replica) {
	t.Helper()
	witness := named(r.create(long).ID)
	r.lease(witness, running, brief)
	t.await("the end of a retention", func() bool { return r.dropped(witness) })
	r.deleteExpired()
}

func keptAfterFinish(t suite) {
	a, b := t.openWith(Limits{Retention: brief})
	stream := a.call()
	cursor := b.hold(stream)
	finished := time.Now()
	a.append(stream, final(running, "response"))
	t.awaitAfter(finished, brief, "the end of the retention", func() bool {
		a.deleteExpired()
		return b.dropped(stream)
	})
	t.requireNoStream(b, cursor)
	assert.False(t, a.expired(stream.Session))
}

func keptAfterLapse(t suite) {
	a, b := t.openWith(Limits{Retention: brief})
	stream := named(a.create(long).ID)
	opened := time.Now()
	a.lease(stream, running, brief)
	t.awaitAfter(opened, 2*brief, "the end of the retention", func() bool { return b.dropped(stream) })
	t.requireNoStream(a, store.Cursor{Stream: stream, Epoch: 1})

	a.lease(stream, "anew", long)
	page := b.replay(stream)
	assert.Equal(t, 1, page.Leases, "Open creates a dropped stream like any new one")
	assert.Empty(t, page.Lapsed)
}

func keptForLongestLease(t suite) {
	a, b := t.openWith(Limits{Retention: brief})
	stream := a.call()
	a.append(stream, leased(running, "1"))
	a.lease(stream, "lapsing", brief)
	a.lease(stream, "settled", brief)
	a.append(stream, final("settled", "2"))
	t.outwait(b)
	assert.Equal(t, []string{"1", "2"}, texts(b.replay(stream)))
}

func keptAfterSettledLease(t suite) {
	a, b := t.openWith(Limits{Retention: brief})
	stream := a.call()
	cursor := b.hold(stream)
	a.lease(stream, "lapsing", brief)
	t.await("the lapse", func() bool { return len(b.since(cursor).Lapsed) > 0 })
	time.Sleep(brief / 2) // sets the response apart from the lapse
	settled := time.Now()
	a.append(stream, final(running, "response"))
	t.awaitAfter(settled, brief, "the end of the retention", func() bool { return b.dropped(stream) })
}

func listeningIsKept(t suite) {
	a, b := t.openWith(Limits{Retention: brief})
	stream := a.listening()
	a.lease(stream, running, brief)
	a.append(stream, final(running, "response"))
	t.outwait(b)
	assert.Equal(t, []string{"response"}, texts(b.replay(stream)))
}
