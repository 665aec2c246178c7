package store

import (
	"slices"
	"sort"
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

func (s *memoryStream) bytes() int { return s.ordinary.bytesFrom(0) + s.finals.bytesFrom(0) }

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
	if len(q.entries)+len(events) > cap(q.entries) {
		// append would add only a quarter, and a full queue moves through memory for ever.
		q.entries = slices.Grow(q.entries, len(q.entries)+len(events))
	}
	for _, data := range events {
		s.last++
		q.push(Event{Seq: s.last, Data: data})
	}
	evict := 0
	for evict < len(q.entries)-1 && q.bytesFrom(evict) > limit && (!spareUnread || q.entries[evict].Seq <= s.delivered) {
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
	ordinary, finals := s.ordinary.between(after, end), s.finals.between(after, end)
	page.Events = make([]Event, 0, min(len(ordinary)+len(finals), pageBytes/eventOverhead/2))
	page.Next = end
	for size := 0; len(ordinary)+len(finals) > 0; {
		if size >= pageBytes {
			page.Next = page.Events[len(page.Events)-1].Seq
			break
		}
		next := &ordinary
		if len(ordinary) == 0 || len(finals) > 0 && finals[0].Seq < ordinary[0].Seq {
			next = &finals
		}
		page.Events = append(page.Events, (*next)[0].Event)
		size += len((*next)[0].Data) + eventOverhead
		*next = (*next)[1:]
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

// queue holds events in rising order, and knows the size of any tail at once.
type queue struct {
	entries []entry
	pushed  int // bytes ever pushed
}

type entry struct {
	Event
	offset int // bytes pushed before it
}

func (q *queue) push(event Event) {
	q.entries = append(q.entries, entry{Event: event, offset: q.pushed})
	q.pushed += len(event.Data) + eventOverhead
}

func (q *queue) bytesFrom(index int) int {
	if index == len(q.entries) {
		return 0
	}
	return q.pushed - q.entries[index].offset
}

// after returns the index of the first entry past seq. Numbers rise by one or more,
// so a reader near the end needs no look at the entries before it.
func (q *queue) after(seq uint64) int {
	n := len(q.entries)
	if n == 0 || q.entries[n-1].Seq <= seq {
		return n
	}
	from := n - int(min(q.entries[n-1].Seq-seq, uint64(n)))
	return from + sort.Search(n-from, func(i int) bool { return q.entries[from+i].Seq > seq })
}

func (q *queue) between(after, end uint64) []entry { return q.entries[q.after(after):q.after(end)] }

// evict drops the first n entries.
func (q *queue) evict(n int) {
	clear(q.entries[:n])
	if q.entries = q.entries[n:]; n > len(q.entries) {
		q.entries = append([]entry(nil), q.entries...) // lets go of an array that is mostly dead
	}
}
