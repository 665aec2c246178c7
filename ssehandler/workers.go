package ssehandler

import (
	"sync"
	"time"
)

// workerRest is the longest that a worker waits for another call.
const workerRest = 100 * time.Millisecond

// workers runs calls on goroutines that have run one before. A new goroutine must
// grow its stack to decode JSON, which is a tenth of what a small call costs.
// There is no bound, and so no queue: with none at rest, a call gets a new one.
type workers struct {
	mu      sync.Mutex
	resting []chan *call // the last has the warmest stack
	armed   bool         // a timer will dismiss those at rest
	retired bool
}

func (w *workers) start(c *call) {
	w.mu.Lock()
	last := len(w.resting) - 1
	if last < 0 {
		w.mu.Unlock()
		go w.work(c)
		return
	}
	next := w.resting[last]
	w.resting = w.resting[:last]
	w.mu.Unlock()
	next <- c
}

func (w *workers) work(c *call) {
	next := make(chan *call, 1)
	for ; c != nil; c = <-next {
		c.run()
		if !w.rest(next) {
			return
		}
	}
}

func (w *workers) rest(next chan *call) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.retired {
		return false
	}
	if w.resting = append(w.resting, next); !w.armed {
		w.armed = true
		time.AfterFunc(workerRest, func() { w.dismiss(false) })
	}
	return true
}

// dismiss ends the workers that are at rest, and for good those that would come to.
func (w *workers) dismiss(forGood bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, next := range w.resting {
		close(next)
	}
	w.resting, w.armed, w.retired = nil, false, w.retired || forGood
}
