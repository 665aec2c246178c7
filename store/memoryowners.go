package store

import (
	"context"
	"maps"
	"slices"
	"time"
)

var _ OwnerIndex = (*Memory)(nil)

// ownerLock is a lock that has been taken, and may have lapsed.
type ownerLock struct {
	owner, token string
	until        time.Time
}

// index adds a session to byOwner. It needs m.mu held, as does unindex.
func (m *Memory) index(s *memorySession, owner string) {
	if owner == "" {
		return
	}
	if m.byOwner.Get(owner) == nil {
		m.byOwner.Set(owner, map[*memorySession]struct{}{})
	}
	m.byOwner.Get(owner)[s] = struct{}{}
}

func (m *Memory) unindex(s *memorySession, owner string) {
	owned := m.byOwner.Get(owner)
	if delete(owned, s); owned != nil && len(owned) == 0 {
		m.byOwner.Delete(owner)
	}
}

// OwnedSessions implements [OwnerIndex].
func (m *Memory) OwnedSessions(_ context.Context, owner string) ([]Session, error) {
	m.mu.RLock()
	owned := slices.Collect(maps.Keys(m.byOwner.Get(owner)))
	m.mu.RUnlock()
	var records []Session
	used := map[string]time.Time{}
	for _, s := range owned {
		_ = s.ifLive(func(time.Time) error { // one that has ended is left out
			records, used[s.record.ID] = append(records, s.record), s.expires.Add(-s.record.TTL)
			return nil
		})
	}
	slices.SortFunc(records, func(a, b Session) int { return used[a.ID].Compare(used[b.ID]) })
	return records, nil
}

// LockOwner implements [OwnerIndex].
func (m *Memory) LockOwner(_ context.Context, owner, token string, ttl time.Duration) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if lock := m.ownerLocks.Get(owner); lock.token != token && now.Before(lock.until) {
		return ErrBusy
	}
	m.ownerLocks.Set(owner, ownerLock{owner, token, now.Add(ttl)})
	return nil
}

// UnlockOwner implements [OwnerIndex].
func (m *Memory) UnlockOwner(_ context.Context, owner, token string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ownerLocks.Get(owner).token == token {
		m.ownerLocks.Delete(owner)
	}
	return nil
}

func (m *Memory) dropLapsedLocks(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, lock := range slices.Collect(m.ownerLocks.Values()) {
		if !now.Before(lock.until) {
			m.ownerLocks.Delete(lock.owner)
		}
	}
}

// MarkBusy implements [OwnerIndex].
func (m *Memory) MarkBusy(_ context.Context, id, token string, ttl time.Duration) error {
	s := m.session(id)
	return s.ifLive(func(now time.Time) error {
		if !s.isBusy(now) {
			s.busyUntil = map[string]time.Time{}
		}
		s.busyUntil[token] = now.Add(ttl)
		return nil
	})
}

// UnmarkBusy implements [OwnerIndex].
func (m *Memory) UnmarkBusy(_ context.Context, id, token string) error {
	s := m.session(id)
	return s.ifLive(func(time.Time) error {
		if delete(s.busyUntil, token); len(s.busyUntil) == 0 {
			s.busyUntil = nil
		}
		return nil
	})
}

// isBusy drops the marks that have lapsed, and reports whether any is left. It needs the session's lock held.
func (s *memorySession) isBusy(now time.Time) bool {
	maps.DeleteFunc(s.busyUntil, func(_ string, until time.Time) bool { return !now.Before(until) })
	return len(s.busyUntil) > 0
}

// DeleteIdle implements [OwnerIndex].
func (m *Memory) DeleteIdle(_ context.Context, id string) (Session, error) {
	s := m.session(id)
	if err := s.ifLive(func(now time.Time) error {
		if s.isBusy(now) {
			return ErrBusy
		}
		s.markDeleted(&m.byteBudget)
		return nil
	}); err != nil {
		return Session{}, err
	}
	return m.remove(s), nil
}

// Now implements [OwnerIndex].
func (*Memory) Now(context.Context) (time.Time, error) { return time.Now(), nil }
