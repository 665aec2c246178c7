package longcall

import (
	"sync"
	"time"
)

// ledger counts the bytes that the calls of this replica have put in the store.
type ledger struct {
	limit int

	mu      sync.Mutex
	total   int
	entries map[string]entry
}

type entry struct {
	bytes int
	check time.Time // when to look whether the record is gone; zero while the call runs
}

// charge raises the bytes of a record to n, and reports whether there is room.
func (l *ledger) charge(id string, n int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	more := n - l.entries[id].bytes
	if more <= 0 {
		return true
	}
	if l.total+more > l.limit {
		return false
	}
	if l.entries == nil {
		l.entries = map[string]entry{}
	}
	l.total, l.entries[id] = l.total+more, entry{bytes: n}
	return true
}

// checkAfter says when the record of a call that has ended may be gone.
func (l *ledger) checkAfter(id string, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e, ok := l.entries[id]; ok {
		l.entries[id] = entry{e.bytes, time.Now().Add(wait)}
	}
}

// due returns the records that may be gone. Those that are not released come up again later.
func (l *ledger) due() (ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for id, e := range l.entries {
		if !e.check.IsZero() && !now.Before(e.check) {
			ids, l.entries[id] = append(ids, id), entry{e.bytes, now.Add(repeatTime / 2)}
		}
	}
	return ids
}

func (l *ledger) release(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total -= l.entries[id].bytes
	delete(l.entries, id)
}
