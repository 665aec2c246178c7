package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store"
)

func signals(t suite) {
	t.run(map[string]func(suite){
		"EveryChangeWakesTheHolder":     changesWakeHolder,
		"HolderWithoutTTLIsWokenToo":    wakesWithoutTTL,
		"AppendAllWakesEachHolder":      appendAllWakes,
		"HolderThatWaitsMissesNothing":  holderFollows,
		"SessionChangesReachEveryone":   sessionChanges,
		"PublishedComeOnceAndInOrder":   publishOrder,
		"SubscriptionLastsUntilItStops": subscriptionLasts,
		"NewcomerGetsNothingEarlier":    noEarlierPublished,
	})
}

// inbox records the signals of one subscription.
type inbox struct {
	t    suite
	stop func()

	mu      sync.Mutex
	signals []store.Signal
}

func (t suite) subscribe(r replica) *inbox {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // a subscription outlives its context
	in := &inbox{t: t}
	stop, err := r.Subscribe(ctx, func(signal store.Signal) {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.signals = append(in.signals, signal)
	})
	require.NoError(t, err)
	in.stop = sync.OnceFunc(stop)
	t.Cleanup(in.stop)
	return in
}

func (in *inbox) received() []store.Signal {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.signals)
}

func (in *inbox) count(kind store.SignalKind, stream store.StreamID) (n int) {
	for _, signal := range in.received() {
		if signal.Kind == kind && signal.Stream == stream {
			n++
		}
	}
	return n
}

// await waits until more than seen signals of a kind have come for a stream.
func (in *inbox) await(what string, kind store.SignalKind, stream store.StreamID, seen int) {
	in.t.Helper()
	in.t.await("the signal of "+what, func() bool { return in.count(kind, stream) > seen })
}

// published waits for at least n Published signals, and returns the data of all.
func (in *inbox) published(n int) (all []string) {
	in.t.Helper()
	in.t.await("the published signals", func() bool {
		all = nil
		for _, signal := range in.received() {
			if signal.Kind == store.Published {
				all = append(all, string(signal.Data))
			}
		}
		return len(all) >= n
	})
	return all
}

func (r replica) publish(data string) {
	r.t.Helper()
	require.NoError(r.t, r.Publish(r.t.Context(), []byte(data)))
}

// Each change has a stream of its own, so that the late signal of one cannot pass for that of another.
func changesWakeHolder(t suite) {
	a, b := t.open()
	in := t.subscribe(a)
	for name, change := range map[string]func(replica, store.StreamID){
		"an event":           func(r replica, s store.StreamID) { r.append(s, leased(running, "x")) },
		"an empty event":     func(r replica, s store.StreamID) { r.append(s, leased(running, "")) },
		"an empty final":     func(r replica, s store.StreamID) { r.append(s, final(running)) },
		"a lone Disconnect":  func(r replica, s store.StreamID) { r.append(s, disconnect(time.Second, leased(running))) },
		"a claim by another": func(r replica, s store.StreamID) { r.hold(s) },
	} {
		for _, sender := range []replica{a, b} {
			for _, stream := range []store.StreamID{b.call(), b.listening()} {
				b.lease(stream, running, long)
				a.hold(stream)
				seen := in.count(store.StreamChanged, stream)
				change(sender, stream)
				in.await(name, store.StreamChanged, stream, seen)
			}
		}
	}
}

func wakesWithoutTTL(t suite) {
	a, b := t.open()
	in := t.subscribe(a)
	cursor := a.holdWithoutTTL(a.call())
	seen := in.count(store.StreamChanged, cursor.Stream)
	b.append(cursor.Stream, final(running, "answer"))
	in.await("an event", store.StreamChanged, cursor.Stream, seen)
	assert.Equal(t, []string{"answer"}, texts(a.drain(&cursor)))
}

func appendAllWakes(t suite) {
	a, b := t.open()
	inA, inB := t.subscribe(a), t.subscribe(b)
	onA, onB := a.hold(b.listening()).Stream, b.hold(a.listening()).Stream
	seenA, seenB := inA.count(store.StreamChanged, onA), inB.count(store.StreamChanged, onB)
	require.NoError(t, a.AppendAll(t.Context(), []byte("x"), everyone))
	inA.await("AppendAll", store.StreamChanged, onA, seenA)
	inB.await("AppendAll", store.StreamChanged, onB, seenB)
}

// The holder reads only when it is woken, so a signal that is lost, early or
// sent to the former holder leaves it waiting.
func holderFollows(t suite) {
	const events = 100
	a, b := t.open()
	t.subscribe(a)
	in := t.subscribe(b)
	stream := a.call()
	a.hold(stream)
	cursor := b.hold(stream)

	var sender sync.WaitGroup
	defer sender.Wait()
	sender.Go(func() {
		for n := 1; n <= events; n++ {
			batch := leased(running, "x")
			batch.Final = n == events
			assert.NoError(t, errorOf(a.Append(t.Context(), stream, batch)))
		}
	})
	var got []uint64
	for seen, finished := 0, false; !finished; {
		in.await("the next event", store.StreamChanged, stream, seen)
		seen = in.count(store.StreamChanged, stream)
		page := b.drain(&cursor)
		got, finished = append(got, numbers(page)...), page.Finished
	}
	assert.Equal(t, span(1, events), got)
}

func sessionChanges(t suite) {
	a, b := t.open()
	inboxes := []*inbox{t.subscribe(a), t.subscribe(b)}
	updated, deleted, expired := a.create(long), a.create(long), a.create(brief)
	a.update(updated)
	a.delete(deleted.ID)
	t.await("DeleteExpired to return the session", func() bool { return len(a.deleteExpired()) > 0 })
	for _, in := range inboxes {
		in.await("Update", store.SessionChanged, store.StreamID{Session: updated.ID}, 0)
		in.await("Delete", store.SessionChanged, store.StreamID{Session: deleted.ID}, 0)
		in.await("DeleteExpired", store.SessionChanged, store.StreamID{Session: expired.ID}, 0)
	}
}

func publishOrder(t suite) {
	const callers, each = 4, 25
	a, b := t.open()
	inboxes := []*inbox{t.subscribe(a), t.subscribe(a), t.subscribe(b)}
	sent := make([][]string, callers)
	require.NoError(t, errors.Join(race(callers, a, b, func(i int, s store.Store) error {
		for n := range each {
			sent[i] = append(sent[i], fmt.Sprintf("%d:%d", i, n))
			if err := s.Publish(t.Context(), []byte(sent[i][n])); err != nil {
				return err
			}
		}
		return nil
	})...))

	for _, in := range inboxes {
		got := in.published(callers * each)
		for i, want := range sent {
			prefix := fmt.Sprintf("%d:", i)
			assert.Equal(t, want, slices.DeleteFunc(slices.Clone(got), func(data string) bool { return !strings.HasPrefix(data, prefix) }))
		}
	}
}

func subscriptionLasts(t suite) {
	a, b := t.open()
	stopped, witness := t.subscribe(a), t.subscribe(a)
	want := []string{binary(), "", "same", "same"}
	for _, data := range want {
		b.publish(data)
	}
	assert.Equal(t, want, stopped.published(len(want)))

	stopped.stop()
	before := stopped.received()
	b.publish("after")
	assert.Equal(t, append(want, "after"), witness.published(len(want)+1))
	assert.Equal(t, before, stopped.received())
}

// A store that keeps what was published, to bridge an outage, must not replay it to a newcomer.
func noEarlierPublished(t suite) {
	a, b := t.open()
	a.publish("before")
	in := t.subscribe(b)
	a.publish("after")
	assert.Equal(t, []string{"after"}, in.published(1))
}
