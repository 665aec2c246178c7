package eventlog

import (
	"slices"
	"sort"
)

// blockEvents is the number of events in a full block. A long queue grows by adding blocks,
// without copying.
const blockEvents = 1024

// queue holds events in order of their numbers, and gives the size of any tail in constant time.
// It never overwrites an event, so a page can share the memory of a block.
type queue[E Event] struct {
	pushed, evicted, freed int // running totals, in bytes
	dead                   int // evicted events at the start of the first block
	open                   block[E]
	full                   []block[E] // the blocks before the open one; a short queue has none
}

type block[E Event] struct {
	events  []E
	offsets []int // the bytes pushed before each
}

func (q *queue[E]) len() int { return len(q.full)*blockEvents + len(q.open.events) - q.dead }

func (q *queue[E]) bytes() int { return q.pushed - q.evicted }

// locate returns the block of the event at index, and its place there.
func (q *queue[E]) locate(index int) (*block[E], int) {
	index += q.dead
	if n := index / blockEvents; n < len(q.full) {
		return &q.full[n], index % blockEvents
	}
	return &q.open, index % blockEvents
}

func (q *queue[E]) seq(index int) uint64 {
	b, place := q.locate(index)
	return fields(b.events[place]).Seq
}

func (q *queue[E]) bytesFrom(index int) int {
	if index == q.len() {
		return 0
	}
	b, place := q.locate(index)
	return q.pushed - b.offsets[place]
}

func (q *queue[E]) push(event E) {
	if len(q.open.events) == blockEvents {
		q.full = append(q.full, q.open)
		q.open = block[E]{make([]E, 0, blockEvents), make([]int, 0, blockEvents)}
	}
	q.open.events, q.open.offsets = append(q.open.events, event), append(q.open.offsets, q.pushed)
	q.pushed += len(fields(event).Data) + EventOverhead
}

// after returns the index of the first event past seq. Numbers rise by one or more,
// so a reader near the end needs no look at the events before it.
func (q *queue[E]) after(seq uint64) int {
	n := q.len()
	if n == 0 || q.seq(n-1) <= seq {
		return n
	}
	from := n - int(min(q.seq(n-1)-seq, uint64(n)))
	return from + sort.Search(n-from, func(i int) bool { return q.seq(from+i) > seq })
}

// read returns the events past after and up to end. If they are more than a page,
// it stops sooner, and returns that end.
func (q *queue[E]) read(after, end uint64) ([]E, uint64) {
	from, to := q.after(after), q.after(end)
	if from == to {
		return nil, end
	}
	// The first is taken whatever its size.
	n := 1 + sort.Search(to-from-1, func(i int) bool { return q.bytesFrom(from)-q.bytesFrom(from+1+i) >= pageBytes })
	if from+n < to {
		end = q.seq(from + n - 1)
	}
	events := q.run(from, n)
	for len(events) < n {
		events = slices.Concat(events, q.run(from+len(events), n-len(events)))
	}
	return events, end
}

// run returns n events from index on, or as many of them as lie in one block.
func (q *queue[E]) run(index, n int) []E {
	b, place := q.locate(index)
	return slices.Clip(b.events[place:min(place+n, len(b.events))])
}

// evict drops the first n events.
func (q *queue[E]) evict(n int) {
	if n == 0 {
		return
	}
	q.evicted = q.pushed - q.bytesFrom(n)
	for q.dead += n; q.dead >= blockEvents && len(q.full) > 0; q.dead -= blockEvents {
		q.full[0], q.full = block[E]{}, q.full[1:]
	}
	if q.evicted-q.freed > q.slack() {
		q.free()
	}
}

// slack is how many evicted bytes the first block may keep alive. Freeing them takes a copy, so it
// waits until there are enough to be worth it.
func (q *queue[E]) slack() int { return max(q.bytes()/32, min(q.len(), blockEvents)*EventOverhead) }

// free replaces the first block by one without its dead events.
func (q *queue[E]) free() {
	n := q.len()
	if q.freed = q.evicted; n > blockEvents {
		q.full[0].events = append(make([]E, q.dead, blockEvents), q.full[0].events[q.dead:]...)
		return
	}
	room := n + min(n, q.dead) // for as many as will come before the next copy
	open := block[E]{make([]E, n, room), make([]int, n, room)}
	for i := range n {
		b, place := q.locate(i)
		open.events[i], open.offsets[i] = b.events[place], b.offsets[place]
	}
	q.open, q.full, q.dead = open, nil, 0
}
