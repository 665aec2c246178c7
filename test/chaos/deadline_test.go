//go:build chaos && unix

package chaos

import (
	"context"
	"sync"
	"time"
)

const (
	// promised is how long a client may wait after its call's end or, if that is later, after the last fault.
	promised = 15 * time.Second
	// late is the wait after which no fault or cut is begun, since each would put off the verdict.
	late = 7 * time.Second
	tick = 50 * time.Millisecond
)

// deadlines knows who is waiting, and when the faults were.
type deadlines struct {
	mu      sync.Mutex
	waiting map[*time.Time]struct{} // when each wait was due to end
	faults  []span
	// longest is the longest wait that ended, and longestCalm the longest part of one after the last fault.
	longest, longestCalm time.Duration
}

// span has no end while its fault lasts.
type span struct{ start, end time.Time }

func (d *deadlines) beginFault() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults = append(d.faults, span{start: time.Now()})
}

func (d *deadlines) endFault() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults[len(d.faults)-1].end = time.Now()
}

// faultStart returns the start of the fault that lasted at a moment, or else that moment.
func (d *deadlines) faultStart(moment time.Time) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range d.faults {
		if f.start.Before(moment) && (f.end.IsZero() || f.end.After(moment)) {
			return f.start
		}
	}
	return moment
}

// calmSince returns the time since a moment or since the last fault, whichever is less. It needs mu.
func (d *deadlines) calmSince(moment time.Time) time.Duration {
	if len(d.faults) == 0 {
		return time.Since(moment)
	}
	end := d.faults[len(d.faults)-1].end
	if end.IsZero() {
		return 0
	}
	return min(time.Since(moment), time.Since(end))
}

func (d *deadlines) anyLate() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for due := range d.waiting {
		if time.Since(*due) > late {
			return true
		}
	}
	return false
}

// within runs wait, which should end at due, and ends its context once it has broken
// the promise. It reports whether the promise was kept.
func (d *deadlines) within(due time.Time, wait func(context.Context)) (kept bool) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var timer *time.Timer
	d.mu.Lock()
	if d.waiting == nil {
		d.waiting = map[*time.Time]struct{}{}
	}
	d.waiting[&due] = struct{}{}
	timer = time.AfterFunc(promised, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.calmSince(due) > promised+*slack {
			cancel()
		} else if ctx.Err() == nil {
			timer.Reset(tick)
		}
	})
	d.mu.Unlock()

	wait(ctx)

	d.mu.Lock()
	defer d.mu.Unlock()
	timer.Stop()
	delete(d.waiting, &due)
	if ctx.Err() != nil {
		return false
	}
	d.longest, d.longestCalm = max(d.longest, time.Since(due)), max(d.longestCalm, d.calmSince(due))
	return true
}
