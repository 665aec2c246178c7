package call

import (
	"runtime"
	"sync/atomic"
	"time"
)

// yielder lowers the CPU cost of small calls under load, by a sixth to a quarter.
// On one connection it gains nothing.
//
// The code that parses, runs and answers one call is larger than a processor's
// caches. If calls that arrive together yield the processor between those steps,
// each step runs for several calls in a row while its code is still cached. A
// quick call has then also ended before its POST needs a timer to wait for it.
//
// No call waits for another to arrive, but a yield does wait for whatever else is
// ready to run. So calls do not yield when they come far apart, nor for a while
// after a yield has been slow.
type yielder struct {
	calls   atomic.Int64 // counts the calls that have yielded
	epoch   time.Time    // the fields below are durations since then
	arrival atomic.Int64 // when the last call arrived
	slowEnd atomic.Int64 // when the last slow yield ended
	resume  atomic.Int64 // when calls may yield again
}

const (
	// denseGap is the most time between two calls that arrive together.
	denseGap = time.Millisecond
	// callTime is what each other call may add to a yield before that counts as slow.
	callTime = 100 * time.Microsecond
	// slowWait is the scheduler's time slice, so a yield that long has waited for CPU-bound work.
	slowWait = 10 * time.Millisecond
	// A slow yield pauses yielding for pauseFactor times its own length. Beside tools
	// that keep every core busy, calls thus yield for a fiftieth of the time.
	pauseFactor = 50
	// pauseGrace is taken off the pauses, so that a single stall of up to 20 ms causes none.
	pauseGrace = time.Second
	// maxPause bounds the pause after a very long stall, as when the process was suspended.
	maxPause = 5 * time.Second
)

func (y *yielder) init() {
	y.epoch = time.Now().Add(-pauseGrace) // so the grace holds from the start
}

// around runs start, which must not block, and yields before and after it if that pays.
func (y *yielder) around(start func()) {
	arrival := time.Since(y.epoch)
	if !y.shouldYield(arrival) {
		start()
		return
	}
	before := y.calls.Add(1)
	runtime.Gosched()
	start()
	runtime.Gosched()
	y.waited(arrival, time.Since(y.epoch), y.calls.Load()-before)
}

// shouldYield reports whether a call that arrives now is to yield.
func (y *yielder) shouldYield(now time.Duration) bool {
	previous := time.Duration(y.arrival.Swap(int64(now)))
	return now-previous <= denseGap && int64(now) >= y.resume.Load()
}

// waited notes how long a call has yielded, and how many others did meanwhile.
// Slow waits that overlap had one cause, and count once.
func (y *yielder) waited(from, to time.Duration, others int64) {
	if to-from < slowWait+time.Duration(others)*callTime {
		return
	}
	if last := y.slowEnd.Load(); int64(from) >= last && y.slowEnd.CompareAndSwap(last, int64(to)) {
		owed := max(time.Duration(y.resume.Load()), to-pauseGrace)
		y.resume.Store(int64(owed + min(pauseFactor*(to-from), maxPause)))
	}
}
