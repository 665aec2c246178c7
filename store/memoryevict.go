package store

import (
	"slices"
	"time"
)

// grow records a change in what the streams hold, and evicts if that passes
// MaxBytes. The stream that grew keeps its responses.
func (m *Memory) grow(bytes int, grown *memoryStream) {
	if m.bytes.Add(int64(bytes)) <= int64(m.options.MaxBytes)+m.excess.Load() || !m.evicting.TryLock() {
		return
	}
	defer m.evicting.Unlock()

	// A tenth is freed at a time, which spreads the cost of the sort over many appends.
	target, now := int64(m.options.MaxBytes-m.options.MaxBytes/10), time.Now()
	streams := m.oldestFirst()
	dropSpent := func(s *memorySession, stream *memoryStream) {
		if stream.finished() && stream.bytes() == 0 && stream.delivered == stream.last && !stream.held(now) {
			m.drop(s, stream)
		}
	}
	for _, evict := range []func(*memorySession, *memoryStream){
		func(s *memorySession, stream *memoryStream) {
			dropSpent(s, stream) // before the trim, so that a stream stays a while to tell of its loss
			m.trim(&stream.ordinary, stream.delivered, target)
			m.trim(&stream.finals, stream.delivered, target)
		},
		dropSpent, // what was just emptied goes before anything undelivered
		func(_ *memorySession, stream *memoryStream) {
			if !stream.held(now) || stream.name == "" && len(stream.leases) == 0 {
				m.trim(&stream.ordinary, stream.last, target)
			}
		},
		func(_ *memorySession, stream *memoryStream) {
			if !stream.held(now) && stream != grown {
				m.trim(&stream.finals, stream.last, target)
			}
		},
	} {
		for _, c := range streams {
			if m.bytes.Load() <= target {
				break
			}
			c.session.mu.Lock()
			evict(c.session, c.stream)
			c.session.mu.Unlock()
		}
	}
	// What had to stay must not start another pass with every append.
	m.excess.Store(max(m.bytes.Load()-target, 0))
}

type candidate struct {
	session *memorySession
	stream  *memoryStream
	changed time.Time
}

func (m *Memory) oldestFirst() []candidate {
	var streams []candidate
	for _, s := range m.snapshot() {
		s.mu.Lock()
		streams = append(streams, candidate{s, &s.listening, s.listening.changed})
		for stream := range s.named.Values() {
			streams = append(streams, candidate{s, stream, stream.changed})
		}
		s.mu.Unlock()
	}
	slices.SortFunc(streams, func(a, b candidate) int { return a.changed.Compare(b.changed) })
	return streams
}

// trim evicts from the head of q, up to the event numbered last, until the store is down to target.
func (m *Memory) trim(q *queue, last uint64, target int64) {
	before, surplus := q.bytes(), m.bytes.Load()-target
	n := 0
	for end := q.after(last); n < end && int64(before-q.bytesFrom(n)) < surplus; {
		n++
	}
	q.evict(n)
	m.bytes.Add(int64(q.bytes() - before))
}

// drop removes a named stream, if the session still has it.
func (m *Memory) drop(s *memorySession, stream *memoryStream) {
	if s.named.Get(stream.name) == stream {
		s.named.Delete(stream.name)
		m.bytes.Add(-int64(stream.bytes() + streamOverhead))
		stream.ordinary, stream.finals = queue{}, queue{}
	}
}
