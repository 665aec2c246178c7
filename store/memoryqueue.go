package store

import (
	"slices"
	"sort"
)

// blockEvents is the size of the blocks of a long queue, which so grows without copying.
const blockEvents = 1024

// queue holds events in rising order, and knows the size of any tail at once. An
// event is never overwritten, so a page may be a part of a block and need no copy.
type queue struct {
	pushed, evicted, freed int // bytes ever
	dead                   int // evicted events at the start of the first block
	open                   block
	full                   []block // the blocks before the open one; a short queue has none
}

type block struct {
	events  []Event
	offsets []int // the bytes pushed before each
}

func (q *queue) len() int { return len(q.full)*blockEvents + len(q.open.events) - q.dead }

func (q *queue) bytes() int { return q.pushed - q.evicted }

// locate returns the block of the event at index, and its place there.
func (q *queue) locate(index int) (*block, int) {
	index += q.dead
	if n := index / blockEvents; n < len(q.full) {
		return &q.full[n], index % blockEvents
	}
	return &q.open, index % blockEvents
}

func (q *queue) at(index int) *Event {
	b, place := q.locate(index)
	return &b.events[place]
}

func (q *queue) bytesFrom(index int) int {
	if index == q.len() {
		return 0
	}
	b, place := q.locate(index)
	return q.pushed - b.offsets[place]
}

func (q *queue) push(event Event) {
	if len(q.open.events) == blockEvents {
		q.full = append(q.full, q.open)
		q.open = block{make([]Event, 0, blockEvents), make([]int, 0, blockEvents)}
	}
	q.open.events, q.open.offsets = append(q.open.events, event), append(q.open.offsets, q.pushed)
	q.pushed += len(event.Data) + eventOverhead
}

// after returns the index of the first event past seq. Numbers rise by one or more,
// so a reader near the end needs no look at the events before it.
func (q *queue) after(seq uint64) int {
	n := q.len()
	if n == 0 || q.at(n-1).Seq <= seq {
		return n
	}
	from := n - int(min(q.at(n-1).Seq-seq, uint64(n)))
	return from + sort.Search(n-from, func(i int) bool { return q.at(from+i).Seq > seq })
}

// read returns the events past after and up to end. If they are more than a page,
// it stops sooner, and returns that end.
func (q *queue) read(after, end uint64) ([]Event, uint64) {
	from, to := q.after(after), q.after(end)
	if from == to {
		return nil, end
	}
	// The first is taken whatever its size.
	n := 1 + sort.Search(to-from-1, func(i int) bool { return q.bytesFrom(from)-q.bytesFrom(from+1+i) >= pageBytes })
	if from+n < to {
		end = q.at(from + n - 1).Seq
	}
	events := q.run(from, n)
	for len(events) < n {
		events = slices.Concat(events, q.run(from+len(events), n-len(events)))
	}
	return events, end
}

// run returns n events from index on, or as many of them as lie in one block.
func (q *queue) run(index, n int) []Event {
	b, place := q.locate(index)
	return slices.Clip(b.events[place:min(place+n, len(b.events))])
}

// evict drops the first n events.
func (q *queue) evict(n int) {
	if n == 0 {
		return
	}
	q.evicted = q.pushed - q.bytesFrom(n)
	for q.dead += n; q.dead >= blockEvents && len(q.full) > 0; q.dead -= blockEvents {
		q.full[0], q.full = block{}, q.full[1:]
	}
	if q.evicted-q.freed > q.slack() {
		q.free()
	}
}

// slack is how many evicted bytes may stay alive in the first block: a small
// share, or enough to be worth the copy that frees them.
func (q *queue) slack() int { return max(q.bytes()/32, min(q.len(), blockEvents)*eventOverhead) }

// free replaces the first block by one without its dead events.
func (q *queue) free() {
	n := q.len()
	if q.freed = q.evicted; n > blockEvents {
		q.full[0].events = append(make([]Event, q.dead, blockEvents), q.full[0].events[q.dead:]...)
		return
	}
	room := n + min(n, q.dead) // for as many as will come before the next copy
	open := block{make([]Event, n, room), make([]int, n, room)}
	for i := range n {
		b, place := q.locate(i)
		open.events[i], open.offsets[i] = b.events[place], b.offsets[place]
	}
	q.open, q.full, q.dead = open, nil, 0
}
