// Package eventlog holds the events of one stream in memory. It owns their
// numbering, their size in bytes, paging and eviction. It knows nothing of
// sessions, leases or time, and takes no locks.
package eventlog

import (
	"cmp"
	"slices"
)

// EventOverhead is added to the size of each event, so that empty events count too.
const EventOverhead = 48

// pageBytes is about how much one Read returns, and so how much one flush writes.
const pageBytes = 256 << 10

// Event matches store.Event, which this package cannot import. As a type
// parameter it lets a page be returned without a copy.
type Event interface{ ~fields }

type fields = struct {
	Seq  uint64
	Data []byte
}

// Log is the events of a stream. Final events (responses) have a queue and a bound
// of their own, so that they outlast other messages. The zero value is an empty log.
type Log[E Event] struct {
	ordinary, finals queue[E]
	// Last is the number of the newest event. Only Add changes it.
	Last uint64
	// Delivered is the number of the last event that the reader has been given.
	Delivered uint64
}

func (l *Log[E]) queue(final bool) *queue[E] {
	if final {
		return &l.finals
	}
	return &l.ordinary
}

// Bytes returns the size of all events.
func (l *Log[E]) Bytes() int { return l.ordinary.bytes() + l.finals.bytes() }

// UnreadBytes returns the size of the events after Delivered.
func (l *Log[E]) UnreadBytes() int {
	return l.ordinary.bytesFrom(l.ordinary.after(l.Delivered)) + l.finals.bytesFrom(l.finals.after(l.Delivered))
}

// Add appends events, and evicts the oldest of the same kind until the rest fit in
// limit bytes. It keeps the newest event, and all unread ones if spareUnread is set.
func (l *Log[E]) Add(events [][]byte, final bool, limit int, spareUnread bool) {
	q := l.queue(final)
	for _, data := range events {
		l.Last++
		q.push(E{Seq: l.Last, Data: data})
	}
	if q.bytes() <= limit {
		return
	}
	n := 0
	for n < q.len()-1 && q.bytesFrom(n) > limit && (!spareUnread || q.seq(n) <= l.Delivered) {
		n++
	}
	q.evict(n)
}

// Read returns one page of the events numbered from after+1 to end, and sets
// Delivered to the number at which the page ends.
func (l *Log[E]) Read(after, end uint64) []E {
	finals, finalsEnd := l.finals.read(after, end)
	events, next := l.ordinary.read(after, finalsEnd)
	if next < finalsEnd {
		finals, _ = l.finals.read(after, next)
	}
	if len(finals) > 0 {
		events = slices.Concat(events, finals)
		slices.SortFunc(events, func(a, b E) int { return cmp.Compare(fields(a).Seq, fields(b).Seq) })
	}
	l.Delivered = next
	return events
}

// Trim evicts the oldest final or ordinary events, none numbered above last, until
// it has freed want bytes. It returns how many bytes it freed.
func (l *Log[E]) Trim(final bool, last uint64, want int64) int64 {
	q := l.queue(final)
	before, n := q.bytes(), 0
	for end := q.after(last); n < end && int64(before-q.bytesFrom(n)) < want; {
		n++
	}
	q.evict(n)
	return int64(before - q.bytes())
}

// Clear drops all events and keeps the numbering.
func (l *Log[E]) Clear() { l.ordinary, l.finals = queue[E]{}, queue[E]{} }
