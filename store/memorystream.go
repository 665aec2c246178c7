package store

import (
	"slices"
	"time"

	"github.com/mcpsse/mcpsse/store/internal/eventlog"
)

// streamOverhead is added to the size of each named stream, so that empty streams count too.
const streamOverhead = 384

// memoryStream is a stream's events, leases and holder. The lock of its session guards it.
type memoryStream struct {
	name      string
	events    eventlog.Log[Event]
	changed   time.Time
	appended  uint64    // the session's count of appends when this stream had its last
	keptUntil time.Time // not used for the listening stream
	leases    []memoryLease

	epoch        uint64
	holdTTL      time.Duration
	heldUntil    time.Time
	disconnect   time.Duration
	disconnectAt uint64
}

type memoryLease struct {
	Lease
	until  time.Time
	serial uint64
}

func (s *memoryStream) held(now time.Time) bool { return now.Before(s.heldUntil) }

// hasReader is held, but also true for a reader that is no client. That one has no TTL,
// and counts until it has released the stream or read its end.
func (s *memoryStream) hasReader(now time.Time) bool {
	return s.held(now) || s.holdTTL == 0 && !s.heldUntil.IsZero()
}

func (s *memoryStream) finished() bool { return s.name != "" && len(s.leases) == 0 }

func (s *memoryStream) findLease(id string) int {
	return slices.IndexFunc(s.leases, func(l memoryLease) bool { return l.ID == id })
}

// keep sets how long the stream is kept: for retention after its last lease lapses, or after now
// if that is later.
func (s *memoryStream) keep(now time.Time, retention time.Duration) {
	if s.name == "" {
		return
	}
	from := now
	for _, lease := range s.leases {
		if lease.until.After(from) {
			from = lease.until
		}
	}
	s.keptUntil = from.Add(retention)
}

// read fills page with what follows the event numbered after, and marks it delivered.
func (s *memoryStream) read(page *Page, after uint64, now time.Time) {
	end := s.events.Last
	if s.disconnect > 0 {
		end = max(s.disconnectAt, after)
	}
	page.Events = s.events.Read(after, end)
	page.Next = s.events.Delivered

	page.More = page.Next < s.events.Last
	page.Finished = !page.More && s.finished()
	if page.Next == end {
		page.Disconnect = s.disconnect
	}
	page.Leases = len(s.leases)
	for _, lease := range s.leases {
		if !now.Before(lease.until) {
			page.Lapsed = append(page.Lapsed, lease.Lease)
		}
	}
}
