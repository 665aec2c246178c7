package storetest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store"
)

// model takes random steps on both replicas, and compares each result with a
// simple account of the contract. No TTL runs out, so a seed always takes the
// same steps on the same store.
func model(t suite) {
	const seeds, steps = 4, 400
	tests := map[string]func(suite){}
	for seed := range uint64(seeds) {
		tests[fmt.Sprint("Seed", seed)] = func(t suite) {
			a, b := t.openBounded()
			w := &walk{suite: t, random: rand.New(rand.NewPCG(seed, 0)), replicas: []replica{a, b}}
			defer w.explain()
			w.sessions = []*modelSession{w.newSession(a), w.newSession(b)}
			for range steps {
				w.step()
			}
			for _, session := range w.sessions {
				for _, stream := range session.streams {
					w.readAll(a, session, stream)
				}
			}
		}
	}
	t.run(tests)
}

type walk struct {
	suite
	random   *rand.Rand
	replicas []replica
	sessions []*modelSession
	serial   int // makes names and data unique
	trail    []string
}

type modelSession struct {
	record  store.Session
	streams []*modelStream // the listening stream, and the newest named ones
}

func (w *walk) note(stream *modelStream, step string) {
	w.trail = append(w.trail, fmt.Sprintf("%.8s~%s: %s", stream.id.Session[strings.LastIndexByte(stream.id.Session, '_')+1:], stream.id.Name, step))
}

func (w *walk) explain() {
	if w.Failed() {
		w.Logf("the last of %d steps:\n%s", len(w.trail), strings.Join(w.trail[max(len(w.trail)-40, 0):], "\n"))
	}
}

func (w *walk) unique() string {
	w.serial++
	return fmt.Sprint(w.serial)
}

func (w *walk) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func pick[T any](w *walk, from []T) T { return from[w.random.IntN(len(from))] }

func (w *walk) newSession(r replica) *modelSession {
	record := r.create(long)
	return &modelSession{record: record, streams: []*modelStream{{id: store.StreamID{Session: record.ID}}}}
}

func (w *walk) step() {
	r, session := pick(w, w.replicas), pick(w, w.sessions)
	stream := pick(w, session.streams)
	switch n := w.random.IntN(200); {
	case n < 80:
		w.append(r, stream)
	case n < 130:
		w.since(session, stream)
	case n < 155:
		w.claim(r, stream, store.Claim{
			Resume: w.oneIn(2), After: w.random.Uint64N(stream.last() + 3), Prime: w.oneIn(3), TTL: long,
		})
	case n < 167:
		w.release(stream)
	case n < 181:
		w.lease(r, stream)
	case n < 187:
		stream = &modelStream{id: store.StreamID{Session: session.record.ID, Name: w.unique()}}
		session.streams = append(session.streams[:1], append(session.streams[max(len(session.streams)-1, 1):], stream)...)
		w.lease(r, stream)
	case n < 194:
		w.appendAll(r, session)
	case n < 199:
		w.note(stream, "Update")
		session.record.Data = []byte(w.unique())
		session.record = r.update(session.record)
	default:
		w.note(stream, "Delete")
		require.Equal(w, session.record, r.delete(session.record.ID))
		w.requireGone(pick(w, w.replicas), session.record)
		*session = *w.newSession(r)
	}
}

func (w *walk) data() []byte {
	size := pick(w, []int{0, 10, 10, unit, unit, 3 * unit, 3 * unit, bound / 2})
	if w.oneIn(30) {
		size = bound + 1
	}
	return []byte(strings.Repeat(w.unique()+" ", size)[:size])
}

func (w *walk) lease(r replica, stream *modelStream) {
	lease := &modelLease{id: w.unique()}
	w.note(stream, "Open "+lease.id)
	receipt, err := r.Open(w.Context(), stream.id, store.Lease{ID: lease.id, TTL: long})
	if stream.finished() {
		require.ErrorIs(w, err, store.ErrSettled)
		return
	}
	require.NoError(w, err)
	stream.leases = append(stream.leases, lease)
	stream.checkReceipt(w.suite, receipt)
}

func (w *walk) append(r replica, stream *modelStream) {
	batch := store.Batch{Final: w.oneIn(7)}
	for range w.random.IntN(4) {
		batch.Events = append(batch.Events, w.data())
	}
	if w.oneIn(15) {
		batch.Disconnect = time.Duration(1+w.random.IntN(9)) * time.Second
	}
	var lease *modelLease
	if stream.id.Name != "" || len(stream.leases) > 0 && w.oneIn(2) {
		lease = pick(w, stream.leases[max(len(stream.leases)-3, 0):])
		batch.Lease, batch.Serial = lease.id, pick(w, []uint64{0, lease.serial, lease.serial + 1, lease.serial + 2})
	}
	w.note(stream, fmt.Sprintf("Append %d events after %d, lease %q, serial %d, final %t, disconnect %v",
		len(batch.Events), stream.last(), batch.Lease, batch.Serial, batch.Final, batch.Disconnect))

	receipt, err := r.Append(w.Context(), stream.id, batch)
	if lease != nil && lease.settled {
		require.ErrorIs(w, err, store.ErrSettled)
		return
	}
	require.NoError(w, err)
	stream.append(batch, lease)
	stream.checkReceipt(w.suite, receipt)
}

func (w *walk) appendAll(r replica, session *modelSession) {
	data, listening := w.data(), session.streams[0]
	w.note(listening, "AppendAll")
	require.NoError(w, r.AppendAll(w.Context(), data, func(s store.Session) bool { return s.ID == session.record.ID }))
	listening.append(store.Batch{Events: [][]byte{data}}, nil)
}

func (w *walk) claim(r replica, stream *modelStream, claim store.Claim) {
	w.note(stream, fmt.Sprintf("Claim %+v", claim))
	hold, err := r.Claim(w.Context(), stream.id, claim)
	if claim.Resume && claim.After > stream.last() {
		require.ErrorIs(w, err, store.ErrAhead)
		return
	}
	require.NoError(w, err)
	stream.claim(w.suite, claim, hold)
	stream.holders = append(stream.holders, &modelHolder{r, hold.Cursor})
}

// holder returns nil, the present holder, or now and then a former one.
func (w *walk) holder(stream *modelStream) (holder *modelHolder, present bool) {
	if len(stream.holders) == 0 {
		return nil, false
	}
	newest := stream.holders[len(stream.holders)-1]
	if holder = pick(w, stream.holders); holder != newest && w.oneIn(6) {
		return holder, false
	}
	if !stream.held {
		return nil, false
	}
	return newest, true
}

func (w *walk) since(session *modelSession, stream *modelStream) {
	if holder, present := w.holder(stream); present {
		w.read(session, stream, holder)
	} else if holder != nil {
		w.note(stream, "Since by a former holder")
		require.ErrorIs(w, errorOf(holder.Since(w.Context(), holder.cursor)), store.ErrReplaced)
	}
}

func (w *walk) read(session *modelSession, stream *modelStream, holder *modelHolder) (more bool) {
	w.note(stream, fmt.Sprint("Since ", holder.cursor.Seq))
	page := holder.since(holder.cursor)
	require.Equal(w, session.record.Version, page.Version, "Version")
	stream.read(w.suite, holder.cursor.Seq, page)
	holder.cursor.Seq = page.Next
	return page.More
}

func (w *walk) readAll(r replica, session *modelSession, stream *modelStream) {
	w.claim(r, stream, store.Claim{Resume: true, TTL: long})
	for more := true; more; {
		more = w.read(session, stream, stream.holders[len(stream.holders)-1])
	}
}

func (w *walk) release(stream *modelStream) {
	holder, present := w.holder(stream)
	if holder == nil {
		return
	}
	holder.cursor.Seq -= w.random.Uint64N(min(holder.cursor.Seq, 3) + 1)
	w.note(stream, fmt.Sprintf("Release at %d, by the present holder: %t", holder.cursor.Seq, present))
	holder.release(holder.cursor)
	if present {
		stream.held, stream.delivered = false, holder.cursor.Seq
	}
}
