package store

import (
	"cmp"
	"slices"
	"time"
)

// What the bookkeeping costs, so that empty events and streams count too.
const (
	eventOverhead  = 48
	streamOverhead = 384
)

// pageBytes is about how much one Since returns, and so one flush writes.
const pageBytes = 256 << 10

// memoryStream is guarded by the lock of its session.
type memoryStream struct {
	name             string
	ordinary, finals queue
	last, delivered  uint64
	changed          time.Time
	keptUntil        time.Time // not used for the listening stream
	leases           []memoryLease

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

func (s *memoryStream) bytes() int { return s.ordinary.bytes() + s.finals.bytes() }

func (s *memoryStream) unread() int {
	return s.ordinary.bytesFrom(s.ordinary.after(s.delivered)) + s.finals.bytesFrom(s.finals.after(s.delivered))
}

func (s *memoryStream) held(now time.Time) bool { return now.Before(s.heldUntil) }

func (s *memoryStream) finished() bool { return s.name != "" && len(s.leases) == 0 }

func (s *memoryStream) findLease(id string) int {
	return slices.IndexFunc(s.leases, func(l memoryLease) bool { return l.ID == id })
}

// keep starts the retention when the last lease would lapse, or now if that is later.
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

// add appends events and evicts down to limit, sparing unread ones if asked to.
func (s *memoryStream) add(events [][]byte, final bool, limit int, spareUnread bool) {
	q := &s.ordinary
	if final {
		q = &s.finals
	}
	for _, data := range events {
		s.last++
		q.push(Event{Seq: s.last, Data: data})
	}
	if q.bytes() <= limit {
		return
	}
	evict := 0
	for evict < q.len()-1 && q.bytesFrom(evict) > limit && (!spareUnread || q.at(evict).Seq <= s.delivered) {
		evict++
	}
	q.evict(evict)
}

// read fills page with what follows the event numbered after, and marks it delivered.
func (s *memoryStream) read(page *Page, after uint64, now time.Time) {
	end := s.last
	if s.disconnect > 0 {
		end = max(s.disconnectAt, after)
	}
	finals, next := s.finals.read(after, end)
	page.Events, page.Next = s.ordinary.read(after, next)
	if page.Next < next {
		finals, _ = s.finals.read(after, page.Next)
	}
	if len(finals) > 0 {
		page.Events = slices.Concat(page.Events, finals)
		slices.SortFunc(page.Events, func(a, b Event) int { return cmp.Compare(a.Seq, b.Seq) })
	}
	s.delivered = page.Next

	page.More = page.Next < s.last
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
