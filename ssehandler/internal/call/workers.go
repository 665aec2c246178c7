package call

import (
	"sync"
	"time"
)

// maxWorkerIdle is the longest that a worker waits for another call.
const maxWorkerIdle = 100 * time.Millisecond

// workers runs calls on goroutines that have run one before. A new goroutine must
// grow its stack to decode JSON, which is a tenth of what a small call costs.
// There is no bound, and so no queue: with no idle worker, a call gets a new one.
type workers struct {
	mu      sync.Mutex
	idle    []chan *Call // the last has the warmest stack
	armed   bool         // a timer will stop the idle workers
	stopped bool
}

func (w *workers) start(c *Call) {
	w.mu.Lock()
	last := len(w.idle) - 1
	if last < 0 {
		w.mu.Unlock()
		go w.work(c)
		return
	}
	next := w.idle[last]
	w.idle = w.idle[:last]
	w.mu.Unlock()
	next <- c
}

func (w *workers) work(c *Call) {
	next := make(chan *Call, 1)
	for ; c != nil; c = <-next {
		c.run()
		if !w.becomeIdle(next) {
			return
		}
	}
}

// becomeIdle reports false if the worker is to stop instead.
func (w *workers) becomeIdle(next chan *Call) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return false
	}
	if w.idle = append(w.idle, next); !w.armed {
		w.armed = true
		time.AfterFunc(maxWorkerIdle, func() { w.stopIdle(false) })
	}
	return true
}

// stopIdle stops the idle workers. If final is set, busy ones stop after their call.
func (w *workers) stopIdle(final bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, next := range w.idle {
		close(next)
	}
	w.idle, w.armed, w.stopped = nil, false, w.stopped || final
}
