package ssehandler

import (
	"runtime"
	"sync/atomic"
	"time"
)

// cohort has calls that arrive together take each step together: all are parsed,
// then all run, then all are answered. Left alone, the scheduler takes one call
// through all three, whose code is more than a processor's caches hold. A step
// that is taken for many finds its code warm, and a quick call has ended before
// anyone sets a timer for it. That saves a sixth of what a small call costs.
//
// The means is to yield the processor between the steps. No call waits for
// another to arrive, but a yield does wait for whatever else is ready to run. So
// it is left out where calls come far apart, and for a while after it has been slow.
type cohort struct {
	calls   atomic.Int64 // that have yielded
	epoch   time.Time    // the rest are durations since then
	arrival atomic.Int64 // of the last call
	slowEnd atomic.Int64 // of the last slow wait
	resume  atomic.Int64 // no call yields before
}

const (
	// denseGap is the most time between two calls that arrive together.
	denseGap = time.Millisecond
	// callTime is what each other call may add to a wait, which is then time well spent.
	callTime = 100 * time.Microsecond
	// slowWait is the turn that the scheduler gives a goroutine which never blocks.
	slowWait = 10 * time.Millisecond
	// pauseFactor is the pause that a slow wait earns, in its own lengths. Beside
	// tools that keep every core busy, calls thus yield for a fiftieth of the time.
	pauseFactor = 50
	// pauseGrace is how much pause is waived, so that a lone stall of up to 20 ms earns none.
	pauseGrace = time.Second
	// maxPause keeps a process that was suspended from paying for that.
	maxPause = 5 * time.Second
)

func (c *cohort) init() {
	c.epoch = time.Now().Add(-pauseGrace) // so the grace holds from the start
}

// step runs start, which must not block, and yields before and after it if that pays.
func (c *cohort) step(start func()) {
	arrival := time.Since(c.epoch)
	if !c.join(arrival) {
		start()
		return
	}
	before := c.calls.Add(1)
	runtime.Gosched()
	start()
	runtime.Gosched()
	c.waited(arrival, time.Since(c.epoch), c.calls.Load()-before)
}

// join reports whether a call that arrives now is to yield.
func (c *cohort) join(now time.Duration) bool {
	previous := time.Duration(c.arrival.Swap(int64(now)))
	return now-previous <= denseGap && int64(now) >= c.resume.Load()
}

// waited notes how long a call has yielded, and how many others did meanwhile.
// Slow waits that overlap had one cause, and count once.
func (c *cohort) waited(from, to time.Duration, others int64) {
	if to-from < slowWait+time.Duration(others)*callTime {
		return
	}
	if last := c.slowEnd.Load(); int64(from) >= last && c.slowEnd.CompareAndSwap(last, int64(to)) {
		owed := max(time.Duration(c.resume.Load()), to-pauseGrace)
		c.resume.Store(int64(owed + min(pauseFactor*(to-from), maxPause)))
	}
}
