package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpsse/mcpsse/store"
)

// invocation is one run of a script.
type invocation struct {
	script *redis.Script
	keys   []string // all in one slot
	args   []any    // as go-redis takes them

	// stream is set if the script is one on a stream, whose reply may say to wake a holder.
	stream store.StreamID
}

// readsPage reports whether the script takes a limit on the size of its reply as
// one more argument. Past that limit, it changes nothing and returns "large" and the size.
func (call *invocation) readsPage() bool { return call.script == sinceScript }

// size is about how many bytes the invocation sends.
func (call *invocation) size() (bytes int) {
	for _, arg := range call.args {
		switch arg := arg.(type) {
		case []byte:
			bytes += len(arg)
		case string:
			bytes += len(arg)
		}
	}
	return bytes
}

// task is an invocation on its way.
type task struct {
	invocation
	shard string // the primary's address when the task was last queued

	// Whoever has taken the task from its lane owns these, and the caller once done has closed.
	bytes      int  // of the arguments, or of the page once that is known to be large
	withSource bool // the server does not know the script
	retries    int
	cmd        *redis.Cmd
	done       chan struct{}

	// pipeline.mu guards the rest.
	queuedIn  *lane     // nil while the task is in flight or pausing
	start     time.Time // when its timeout began
	deadline  time.Time // set when it is sent
	failure   error     // why it is being retried; its deadline then stands
	abandoned bool
}

// pipeline merges the scripts of all callers into shared round trips. A lone one
// leaves at once; others gather in their lane while its senders are busy.
type pipeline struct {
	client  redis.UniversalClient
	timeout time.Duration
	fence   *fence
	// wake stands in for a reply about a stream that its caller did not get.
	wake func(store.StreamID)

	mu    sync.Mutex
	lanes map[laneID]*lane // those that have a sender
}

func (p *pipeline) one(ctx context.Context, call invocation) *reply { return p.all(ctx, call)[0] }

// all runs the invocations side by side, not as one atomic step. It returns once
// Redis has not answered for the timeout, however long the client would go on waiting.
func (p *pipeline) all(ctx context.Context, invocations ...invocation) []*reply {
	replies := make([]*reply, len(invocations))
	if err := ctx.Err(); err != nil {
		for i := range replies {
			replies[i] = failure(err)
		}
		return replies
	}
	tasks, now := make([]task, len(invocations)), time.Now()
	for i, call := range invocations {
		tasks[i] = task{invocation: call, shard: p.shardOf(ctx, call.keys[0]), bytes: call.size(), start: now, done: make(chan struct{})}
	}
	p.mu.Lock()
	for i := range tasks {
		p.enqueue(&tasks[i])
	}
	p.mu.Unlock()
	for i := range tasks {
		if t := &tasks[i]; p.await(ctx, t, now) {
			replies[i] = newReply(t.cmd, t.keys[0])
		} else {
			replies[i] = p.abandon(ctx, t)
		}
	}
	return replies
}

// await reports whether the task was done before its deadline and the end of ctx.
func (p *pipeline) await(ctx context.Context, t *task, began time.Time) bool {
	timer := time.NewTimer(p.timeout - time.Since(began))
	defer timer.Stop()
	for {
		select {
		case <-t.done:
			return true
		case <-ctx.Done():
		case <-timer.C:
			if left := time.Until(p.deadline(t)); left > 0 {
				timer.Reset(min(left, p.timeout))
				continue
			}
		}
		select {
		case <-t.done:
			return true
		default:
			return false
		}
	}
}

func (p *pipeline) deadline(t *task) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.queuedIn != nil && t.failure == nil {
		return t.queuedIn.startOf(t).Add(p.timeout + t.queuedIn.transferTime())
	}
	return t.deadline
}

// abandon keeps a task from being sent, if it has not been, and returns its caller's error.
func (p *pipeline) abandon(ctx context.Context, t *task) *reply {
	p.mu.Lock()
	t.abandoned = true
	cause := t.failure
	p.mu.Unlock()
	p.wakeHolder(t)
	if ctx.Err() != nil {
		return failure(ctx.Err())
	}
	p.reloadSlots(ctx)
	cmd := redis.NewCmd(ctx)
	cmd.SetErr(cmp.Or(cause, fmt.Errorf("no answer from Redis within %v", p.timeout)))
	return newReply(cmd, t.keys[0])
}

// wakeHolder is for a task that may have run without its caller's knowledge.
func (p *pipeline) wakeHolder(t *task) {
	if t.stream.Session != "" && !t.readsPage() {
		p.wake(t.stream)
	}
}
