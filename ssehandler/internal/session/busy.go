package session

import (
	"sync"
	"time"
)

// busyTTL is how long a dead replica's calls keep their session from being evicted. It allows for a failed renewal.
const busyTTL = 15 * time.Second

// busyMark tells the store that this replica runs calls of a session, so that no replica evicts
// it for MaxOwnerSessions. A stream's lease would not do, since many calls have no stream.
type busyMark struct {
	mu      sync.Mutex // held while the store is called, which keeps marking and unmarking in order
	renewed time.Time  // zero while there is no mark
}

// update sets, renews or removes the mark to match the session's calls. It does nothing where no cap applies.
func (m *busyMark) update(s *Session) error {
	r := s.registry
	if !r.isCapped(s.owner) || !s.Record().IsKnownToClient() {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch now, running := time.Now(), len(s.Calls()) > 0; {
	case running && now.Sub(m.renewed) >= r.Poll/2:
		if err := r.Owners.MarkBusy(r.Replica.Context(), s.id, r.Replica.Name, busyTTL); err != nil {
			return err
		}
		m.renewed = now
	case !running && !m.renewed.IsZero():
		m.renewed = time.Time{}
		_ = r.Owners.UnmarkBusy(r.Replica.Context(), s.id, r.Replica.Name) // a mark that stays lapses
	}
	return nil
}
