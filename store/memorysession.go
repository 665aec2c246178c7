package store

import (
	"container/list"
	"sync"
	"time"

	"github.com/mcpsse/mcpsse/internal/shrinking"
)

// memorySession is a session's record and streams. The methods live, use, find, drop,
// grow and markDeleted need its lock held; the others take it.
type memorySession struct {
	place *list.Element // in byAge

	mu        sync.Mutex // guards the rest, streams included
	record    Session
	expires   time.Time
	deleted   bool
	busyUntil map[string]time.Time // by token
	listening memoryStream
	named     shrinking.Map[string, *memoryStream]
	appends   uint64 // counts the appends to all streams
	// streamBytes is at least the size of all streams. It misses what expiry and
	// MaxBytes take away, until grow counts again.
	streamBytes int
}

func (s *memorySession) live(now time.Time) bool { return !s.deleted && now.Before(s.expires) }

func (s *memorySession) use(now time.Time) { s.expires = now.Add(s.record.TTL) }

// ifLive runs f under the lock, or returns ErrNotFound if s is nil, expired or deleted.
// It reads the clock under the lock, so that f cannot revive a session that another
// caller has seen expired.
func (s *memorySession) ifLive(f func(now time.Time) error) error {
	if s == nil {
		return ErrNotFound
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if !s.live(now) {
		return ErrNotFound
	}
	return f(now)
}

// changeStream runs change under the lock, and returns the stream with its growth in
// bytes. If create is set, it creates a missing stream under the same lock. Otherwise
// eviction could mistake the new stream, which has no lease yet, for a finished one.
func (s *memorySession) changeStream(name string, create bool, change streamChange, budget *byteBudget) (stream *memoryStream, growth int, signal bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if !s.live(now) {
		return nil, 0, false, ErrNotFound
	}
	if stream = s.find(name, now, budget); stream == nil {
		if !create {
			return nil, 0, false, ErrNoStream
		}
		stream, growth = &memoryStream{name: name, changed: now}, streamOverhead
		s.named.Set(name, stream)
	}
	growth -= stream.events.Bytes()
	signal, err = change(s, stream, now)
	growth += stream.events.Bytes()
	s.grow(growth, now, budget)
	return stream, growth, signal, err
}

// locked runs f under the lock, whether or not the session is live.
func (s *memorySession) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// expire marks the session as deleted if its time is up, and reports whether it did.
// Otherwise it drops the streams whose retention is over.
func (s *memorySession) expire(now time.Time, budget *byteBudget) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.deleted && !s.live(now) {
		s.markDeleted(budget)
		return true
	}
	for stream := range s.named.Values() {
		if !now.Before(stream.keptUntil) {
			s.drop(stream, budget)
		}
	}
	return false
}

// appendIf adds events to the listening stream if the session is live and want accepts it.
func (s *memorySession) appendIf(want func(Session) bool, events [][]byte, limit int, now time.Time, budget *byteBudget) (id StreamID, growth int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.live(now) || !want(s.record) {
		return StreamID{}, 0, false
	}
	before := s.listening.events.Bytes()
	s.listening.events.Add(events, false, limit, false)
	s.listening.changed = now
	s.appends++
	s.listening.appended = s.appends
	growth = s.listening.events.Bytes() - before
	s.grow(growth, now, budget)
	return StreamID{Session: s.record.ID}, growth, true
}

// candidates appends the session's streams to those that eviction considers.
func (s *memorySession) candidates(streams []candidate) []candidate {
	s.mu.Lock()
	defer s.mu.Unlock()
	streams = append(streams, candidate{s, &s.listening, s.listening.changed})
	for stream := range s.named.Values() {
		streams = append(streams, candidate{s, stream, stream.changed})
	}
	return streams
}

// markDeleted ends the session and frees its streams.
func (s *memorySession) markDeleted(budget *byteBudget) {
	s.deleted = true
	budget.bytes.Add(-int64(s.listening.events.Bytes()))
	s.listening = memoryStream{}
	for stream := range s.named.Values() {
		s.drop(stream, budget)
	}
}

// find returns nil for a stream that is unknown or past its retention.
func (s *memorySession) find(name string, now time.Time, budget *byteBudget) *memoryStream {
	if name == "" {
		return &s.listening
	}
	stream := s.named.Get(name)
	if stream != nil && !now.Before(stream.keptUntil) {
		s.drop(stream, budget)
		return nil
	}
	return stream
}

// drop removes a named stream, if the session still has it.
func (s *memorySession) drop(stream *memoryStream, budget *byteBudget) {
	if s.named.Get(stream.name) == stream {
		s.named.Delete(stream.name)
		budget.bytes.Add(-int64(stream.events.Bytes() + streamOverhead))
		stream.events.Clear()
	}
}
