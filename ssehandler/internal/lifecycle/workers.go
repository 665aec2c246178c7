package lifecycle

import (
	"sync"
	"time"
)

// maxWorkerIdle is the longest that a worker waits for another job.
const maxWorkerIdle = 100 * time.Millisecond

// Job is the work of one goroutine.
type Job interface{ Run() }

// JobFunc is a func as a [Job].
type JobFunc func()

// Run calls f.
func (f JobFunc) Run() { f() }

// Workers run jobs on goroutines that have run one before. A new goroutine must
// grow its stack to decode JSON, which is a tenth of what a small call costs.
// There is no bound, and so no queue: with no idle worker, a job gets a new one.
type Workers struct {
	mu      sync.Mutex
	idle    []chan Job // the last has the warmest stack
	armed   bool       // a timer will stop the idle workers
	stopped bool
}

// Start runs a job, and does not wait for it.
func (w *Workers) Start(job Job) {
	w.mu.Lock()
	last := len(w.idle) - 1
	if last < 0 {
		w.mu.Unlock()
		go w.work(job)
		return
	}
	next := w.idle[last]
	w.idle = w.idle[:last]
	w.mu.Unlock()
	next <- job
}

// RunIsolated runs the user's code and waits for it. A runtime.Goexit in f, as
// from testing's FailNow, ends only the worker.
func (w *Workers) RunIsolated(f func()) { <-w.StartIsolated(f) }

// StartIsolated is [Workers.RunIsolated] without the wait. The channel closes when f has ended.
func (w *Workers) StartIsolated(f func()) <-chan struct{} {
	done := make(chan struct{})
	w.Start(JobFunc(func() {
		defer close(done)
		f()
	}))
	return done
}

func (w *Workers) work(job Job) {
	next := make(chan Job, 1)
	for ; job != nil; job = <-next {
		job.Run()
		if !w.becomeIdle(next) {
			return
		}
	}
}

// becomeIdle reports false if the worker is to stop instead.
func (w *Workers) becomeIdle(next chan Job) bool {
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

// stopIdle stops the idle workers. If final is set, busy ones stop after their job.
func (w *Workers) stopIdle(final bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, next := range w.idle {
		close(next)
	}
	w.idle, w.armed, w.stopped = nil, false, w.stopped || final
}
