package redisstore

import (
	"slices"
	"time"
)

const (
	// payloadBytes is the size from which a script's arguments count as a payload.
	payloadBytes = 8 << 10
	// maxBatchBytes is the most that one round trip carries, unless one script is larger.
	maxBatchBytes = 1 << 20
	// slowestLink, in bytes a second, says how much longer than the timeout a transfer may take.
	slowestLink = 1 << 20
)

// traffic is a sort of script that has lanes of its own, so that it waits behind no other sort.
type traffic int

const (
	smallScripts traffic = iota // lease renewals among them
	reads                       // of pages whose size is not known yet
	uploads
	downloads
)

// limits returns how many round trips a lane has in flight, each on a connection, and how many scripts are in one.
func (t traffic) limits() (senders, scripts int) {
	switch t {
	case smallScripts:
		return 3, 1000
	case reads:
		return 3, 250
	default:
		return 2, 250
	}
}

func (t *task) traffic() traffic {
	switch large := t.bytes >= payloadBytes; {
	case t.readsPage() && large:
		return downloads
	case t.readsPage():
		return reads
	case large:
		return uploads
	default:
		return smallScripts
	}
}

type laneID struct {
	shard   string
	traffic traffic
}

// lane is the queue for one sort of traffic to one shard. pipeline.mu guards it.
type lane struct {
	id       laneID
	queue    []*task
	senders  int       // goroutines, which end when the queue is empty
	inFlight int       // bytes
	answered time.Time // when Redis last answered a batch
}

// startOf returns when a queued task's timeout begins. Waiting behind batches that Redis answers is no outage.
func (l *lane) startOf(t *task) time.Time {
	if l.answered.After(t.start) {
		return l.answered
	}
	return t.start
}

func (l *lane) transferTime() time.Duration {
	return time.Duration(l.inFlight) * time.Second / slowestLink
}

// enqueue needs p.mu.
func (p *pipeline) enqueue(t *task) {
	id := laneID{t.shard, t.traffic()}
	l := p.lanes[id]
	if l == nil {
		l = &lane{id: id}
		p.lanes[id] = l
	}
	if t.queuedIn = l; t.failure == nil {
		l.queue = append(l.queue, t)
	} else {
		l.queue = slices.Insert(l.queue, 0, t) // it has waited its turn before
	}
	if senders, _ := id.traffic.limits(); l.senders < senders {
		l.senders++
		go p.send(l)
	}
}

// take returns the lane's next batch, or an empty one and retires the sender.
func (p *pipeline) take(l *lane) (b batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, scripts := l.id.traffic.limits(); len(l.queue) > 0 && len(b.tasks) < scripts; {
		if t := l.queue[0]; !t.abandoned {
			if len(b.tasks) > 0 && b.bytes+t.bytes > maxBatchBytes {
				break
			}
			b.tasks, b.bytes = append(b.tasks, t), b.bytes+t.bytes
		}
		l.queue[0], l.queue = nil, l.queue[1:]
	}
	l.inFlight += b.bytes
	b.timeout = p.timeout + l.transferTime()
	for _, t := range b.tasks {
		if t.queuedIn = nil; t.failure == nil {
			t.start = l.startOf(t)
			t.deadline = t.start.Add(b.timeout)
		}
	}
	if len(b.tasks) == 0 {
		if l.senders--; l.senders == 0 {
			delete(p.lanes, l.id)
		}
	}
	return b
}

func (p *pipeline) send(l *lane) {
	for b := p.take(l); len(b.tasks) > 0; b = p.take(l) {
		b.exec(p.client, p.fence.expected())
		answered := slices.ContainsFunc(b.tasks, func(t *task) bool { return t.cmd.Err() == nil })
		p.mu.Lock()
		if l.inFlight -= b.bytes; answered {
			l.answered = time.Now()
		}
		p.mu.Unlock()
		for _, t := range b.tasks {
			p.finishOrRetry(t)
		}
	}
}
