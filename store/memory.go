package store

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/internal/option"
	"github.com/mcpsse/mcpsse/internal/shrinking"
)

// MemoryOptions bound a [Memory]. A zero field means its default.
type MemoryOptions struct {
	// MaxStreamBytes bounds the events of one stream, and its responses apart
	// from them. The default is 8 MiB.
	MaxStreamBytes int
	// MaxBytes bounds the events of all streams together. Past it, delivered events
	// go first, then other messages, then responses, each from the stream that has
	// been quiet longest. A connected reader loses no response and nothing of a
	// running call, even if that takes more. The default is 256 MiB.
	MaxBytes int
	// Retention is how long the stream of a finished call can be resumed. The default is 5 minutes.
	Retention time.Duration
}

// Memory is a [Store] within one process. It runs no goroutine and needs no closing.
type Memory struct {
	options MemoryOptions

	mu       sync.RWMutex // guards the next two, and is never taken under a session's lock
	sessions shrinking.Map[string, *memorySession]
	// byAge holds them too. A walk in this order goes through memory, and through the
	// kernel's sockets, much as they were allocated, which the map's order does not.
	byAge list.List

	subscribersMu sync.RWMutex // held for reading while a signal is delivered
	subscribers   []*func(Signal)

	bytes    atomic.Int64 // what all streams hold
	excess   atomic.Int64 // what the last eviction could not free
	evicting sync.Mutex
}

type memorySession struct {
	place *list.Element // in byAge

	mu        sync.Mutex // guards the rest, streams included
	record    Session
	expires   time.Time
	deleted   bool
	listening memoryStream
	named     shrinking.Map[string, *memoryStream]
}

// NewMemory returns an empty store.
func NewMemory(options MemoryOptions) (*Memory, error) {
	if err := errors.Join(
		option.StreamLimits(&options.MaxStreamBytes, &options.Retention),
		option.Positive("MaxBytes", &options.MaxBytes, 256<<20),
	); err != nil {
		return nil, fmt.Errorf("store: %w", err)
	}
	return &Memory{options: options}, nil
}

// lock returns a live session with its lock held, and the time. The clock is read
// under the lock, so that no use revives a session that another caller saw expired.
func (m *Memory) lock(id string) (*memorySession, time.Time, error) {
	m.mu.RLock()
	s := m.sessions.Get(id)
	m.mu.RUnlock()
	if s == nil {
		return nil, time.Time{}, ErrNotFound
	}
	s.mu.Lock()
	now := time.Now()
	if !s.live(now) {
		s.mu.Unlock()
		return nil, time.Time{}, ErrNotFound
	}
	return s, now, nil
}

func (s *memorySession) live(now time.Time) bool { return !s.deleted && now.Before(s.expires) }

func (s *memorySession) use(now time.Time) { s.expires = now.Add(s.record.TTL) }

func (m *Memory) snapshot() []*memorySession {
	m.mu.RLock()
	defer m.mu.RUnlock()
	all := make([]*memorySession, 0, m.byAge.Len())
	for e := m.byAge.Front(); e != nil; e = e.Next() {
		all = append(all, e.Value.(*memorySession))
	}
	return all
}

// Create implements [Sessions].
func (m *Memory) Create(_ context.Context, record Session, limit int) error {
	record.Version = 1
	s := &memorySession{record: record}
	s.use(time.Now())
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sessions.Len() >= limit {
		return ErrFull
	}
	m.sessions.Set(record.ID, s)
	s.place = m.byAge.PushBack(s)
	return nil
}

// Load implements [Sessions].
func (m *Memory) Load(_ context.Context, id string) (Session, error) {
	s, _, err := m.lock(id)
	if err != nil {
		return Session{}, err
	}
	defer s.mu.Unlock()
	return s.record, nil
}

// Touch implements [Sessions].
func (m *Memory) Touch(_ context.Context, id, owner string) (Session, error) {
	s, now, err := m.lock(id)
	if err != nil {
		return Session{}, err
	}
	defer s.mu.Unlock()
	if s.record.Owner != owner {
		return Session{}, ErrNotFound
	}
	s.use(now)
	return s.record, nil
}

// Update implements [Sessions].
func (m *Memory) Update(_ context.Context, record Session) error {
	s, now, err := m.lock(record.ID)
	if err != nil {
		return err
	}
	if s.record.Version != record.Version {
		s.mu.Unlock()
		return ErrConflict
	}
	s.record.Version++
	s.record.Data, s.record.TTL = record.Data, record.TTL
	s.use(now)
	s.mu.Unlock()
	m.signal(Signal{Kind: SessionChanged, Stream: StreamID{Session: record.ID}})
	return nil
}

// Delete implements [Sessions].
func (m *Memory) Delete(_ context.Context, id string) (Session, error) {
	s, _, err := m.lock(id)
	if err != nil {
		return Session{}, err
	}
	return m.removeAndUnlock(s), nil
}

// DeleteExpired implements [Sessions]. It also frees the streams whose retention is over.
func (m *Memory) DeleteExpired(context.Context) ([]Session, error) {
	now := time.Now()
	m.excess.Store(0)
	var expired []Session
	for _, s := range m.snapshot() {
		s.mu.Lock()
		if !s.deleted && !s.live(now) {
			expired = append(expired, m.removeAndUnlock(s))
			continue
		}
		for stream := range s.named.Values() {
			if !now.Before(stream.keptUntil) {
				m.drop(s, stream)
			}
		}
		s.mu.Unlock()
	}
	return expired, nil
}

func (m *Memory) removeAndUnlock(s *memorySession) Session {
	s.deleted = true
	m.bytes.Add(-int64(s.listening.bytes()))
	s.listening = memoryStream{}
	for stream := range s.named.Values() {
		m.drop(s, stream)
	}
	record := s.record
	s.mu.Unlock()

	m.mu.Lock()
	m.sessions.Delete(record.ID)
	m.byAge.Remove(s.place)
	m.mu.Unlock()
	m.signal(Signal{Kind: SessionChanged, Stream: StreamID{Session: record.ID}})
	return record
}

// Subscribe implements [Signals]. No signal is lost.
func (m *Memory) Subscribe(_ context.Context, receive func(Signal)) (stop func(), err error) {
	m.subscribersMu.Lock()
	defer m.subscribersMu.Unlock()
	m.subscribers = append(m.subscribers, &receive)
	return func() {
		m.subscribersMu.Lock()
		defer m.subscribersMu.Unlock()
		m.subscribers = slices.DeleteFunc(m.subscribers, func(other *func(Signal)) bool { return other == &receive })
	}, nil
}

// Publish implements [Signals].
func (m *Memory) Publish(_ context.Context, data []byte) error {
	m.signal(Signal{Kind: Published, Data: data})
	return nil
}

func (m *Memory) signal(signal Signal) {
	m.subscribersMu.RLock()
	defer m.subscribersMu.RUnlock()
	for _, receive := range m.subscribers {
		(*receive)(signal)
	}
}
