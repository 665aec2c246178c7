package redisstore

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// The pause before a retry doubles from the first of these to the second.
	minRetryPause, maxRetryPause = 5 * time.Millisecond, 250 * time.Millisecond
	// maxResends bounds the retries of a script whose connection broke.
	maxResends = 3
)

// passingRefusals begin the errors of a server that has not run a script, but soon may.
var passingRefusals = []string{
	"TRYAGAIN", "ASK", "MOVED", "CLUSTERDOWN", "LOADING", "READONLY", "MASTERDOWN", "NOREPLICAS", "max number of clients",
}

func isPassingRefusal(err error) bool {
	return slices.ContainsFunc(passingRefusals, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

// isBrokenConnection leaves out a failure to connect, which go-redis has retried already.
func isBrokenConnection(err error) bool {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Op != "dial"
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// largePage returns the size of a page that was over its limit, or zero.
func largePage(t *task) int {
	if values, _ := t.cmd.Val().([]any); t.readsPage() && len(values) == 2 && values[0] == "large" {
		size, _ := values[1].(int64)
		return int(size)
	}
	return 0
}

// finishOrRetry acts on the result of a task that was sent. It does not wait, so a retry holds up no other task.
func (p *pipeline) finishOrRetry(t *task) {
	err := t.cmd.Err()
	_, refused := errors.AsType[redis.Error](err)
	fenced, admitted := p.fence.check(t.cmd)
	switch size := largePage(t); {
	case fenced && admitted:
		p.requeue(t)
		return
	case fenced:
		if p.retry(t, errFailingOver) {
			return
		}
		t.cmd.SetErr(errFailingOver)
	case size > 0:
		t.bytes = size
		p.requeue(t)
		return
	case err == nil:
	case !t.withSource && (errors.Is(err, redis.ErrNoScript) || redis.HasErrorPrefix(err, "NOSCRIPT")):
		t.withSource = true // a server forgets its scripts when it restarts
		p.requeue(t)
		return
	case isPassingRefusal(err):
		if !redis.HasErrorPrefix(err, "TRYAGAIN") {
			p.reloadSlots(context.Background())
		}
		if p.retry(t, err) {
			return
		}
	case !refused:
		p.reloadSlots(context.Background())
		p.wakeHolder(t)
		if isBrokenConnection(err) && t.retries < maxResends && p.retry(t, err) {
			return
		}
	}
	p.mu.Lock()
	close(t.done)
	abandoned := t.abandoned
	p.mu.Unlock()
	if abandoned {
		p.wakeHolder(t)
	}
}

// retry queues a task again after a pause, and reports false if there is no time for that.
func (p *pipeline) retry(t *task, cause error) bool {
	pause := min(minRetryPause<<min(t.retries, 10), maxRetryPause)
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.abandoned || time.Until(t.deadline) <= pause {
		return false
	}
	t.retries++
	t.failure = cause
	time.AfterFunc(pause, func() { p.requeue(t) })
	return true
}

func (p *pipeline) requeue(t *task) {
	t.shard = p.shardOf(context.Background(), t.keys[0])
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.failure == nil {
		t.start = time.Now() // Redis has just answered it
	}
	p.enqueue(t)
}
