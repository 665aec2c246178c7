package store

import (
	"cmp"
	"slices"
	"time"
)

// grow records that a stream has changed in size, and evicts in the order that
// [MemoryOptions] describes if the session is over MaxSessionBytes. It follows
// reads too, because they make events evictable.
func (s *memorySession) grow(bytes int, now time.Time, budget *byteBudget) {
	if s.streamBytes += bytes; s.streamBytes <= budget.maxSessionBytes {
		return
	}
	streams := s.recount()
	// A tenth is freed at a time, which spreads the cost of the sort over many appends.
	target := budget.maxSessionBytes - budget.maxSessionBytes/10
	trim := func(stream *memoryStream, final bool, last uint64) {
		freed := stream.events.Trim(final, last, int64(s.streamBytes-target))
		s.streamBytes -= int(freed)
		budget.bytes.Add(-freed)
	}
	trimDelivered := func(stream *memoryStream) {
		trim(stream, false, stream.events.Delivered)
		trim(stream, true, stream.events.Delivered)
	}
	trimUnread := func(stream *memoryStream, final bool) {
		last := stream.events.Last
		if stream.appended == s.appends && last > 0 {
			last-- // The session's newest event stays.
		}
		if !stream.hasReader(now) {
			trim(stream, final, last)
		}
	}
	for _, pass := range []func(*memoryStream){
		trimDelivered,
		func(stream *memoryStream) { trimUnread(stream, false) },
		func(stream *memoryStream) { trimUnread(stream, true) },
	} {
		for _, stream := range streams {
			if s.streamBytes <= target {
				return
			}
			pass(stream)
			if stream.finished() && stream.events.Bytes() == 0 && !stream.hasReader(now) && s.named.Get(stream.name) == stream {
				s.drop(stream, budget)
				s.streamBytes -= streamOverhead
			}
		}
	}
}

// smallBatch is the size up to which a batch passes a full session, if it is final or its reader has had all before it.
const smallBatch = 4 << 10

// hasRoom reports whether grow could bring the session within its bound after a batch
// under a lease. A batch that is larger than the bound has room once no reader is behind.
func (s *memorySession) hasRoom(stream *memoryStream, lease *memoryLease, batch *Batch, now time.Time, bound int) bool {
	if batch.Room <= 0 || s.streamBytes+batch.Room <= bound || batch.Serial != 0 && batch.Serial <= lease.serial {
		return true
	}
	if batch.Room <= smallBatch && (batch.Final || stream.events.UnreadBytes() == 0) {
		return true
	}
	held := s.listening.heldBytes(now)
	for other := range s.named.Values() {
		held += other.heldBytes(now)
	}
	return held == 0 || held+batch.Room <= bound
}

// heldBytes returns the size of the events that grow must leave to the stream's reader.
func (s *memoryStream) heldBytes(now time.Time) int {
	if !s.hasReader(now) {
		return 0
	}
	return s.events.UnreadBytes()
}

// recount makes streamBytes exact, and returns the streams in the order of their last appends.
func (s *memorySession) recount() []*memoryStream {
	streams := append(make([]*memoryStream, 0, 1+s.named.Len()), &s.listening)
	s.streamBytes = s.listening.events.Bytes()
	for stream := range s.named.Values() {
		streams = append(streams, stream)
		s.streamBytes += stream.events.Bytes() + streamOverhead
	}
	slices.SortFunc(streams, func(a, b *memoryStream) int { return cmp.Compare(a.appended, b.appended) })
	return streams
}
