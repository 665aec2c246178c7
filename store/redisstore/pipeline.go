package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxSenders bounds the pipelines in flight, and so the connections in use.
	maxSenders = 4
	// maxPipeline is about how many scripts go out in one round trip.
	maxPipeline = 1000
)

// invocation is one run of a script.
type invocation struct {
	script *redis.Script
	keys   []string // all in one slot, which the first one chooses
	args   []any    // as go-redis takes them
}

// job is the invocations of one caller.
type job struct {
	invocations []invocation
	cmds        []*redis.Cmd // the sender's, until done closes
	done        chan struct{}
	abandoned   atomic.Bool
}

// pipeline merges the scripts of all callers into shared round trips. A lone
// one leaves at once; others gather while the senders are busy. Senders are
// goroutines that end when there is nothing to send.
type pipeline struct {
	client  redis.UniversalClient
	timeout time.Duration

	mu      sync.Mutex // guards the rest
	queue   []*job
	senders int
}

func (p *pipeline) one(ctx context.Context, call invocation) *reply { return p.all(ctx, call)[0] }

// all runs the invocations in one round trip, though not as one atomic step. It
// returns within the timeout, however long the client would go on trying.
func (p *pipeline) all(ctx context.Context, invocations ...invocation) []*reply {
	j := &job{invocations: invocations, done: make(chan struct{})}
	err := ctx.Err()
	if err == nil && len(invocations) > 0 {
		err = p.await(ctx, j)
	}
	replies := make([]*reply, len(invocations))
	for i := range replies {
		if err != nil {
			replies[i] = failure(err)
		} else {
			replies[i] = newReply(j.cmds[i], invocations[i].keys[0])
		}
	}
	return replies
}

func (p *pipeline) await(ctx context.Context, j *job) error {
	p.mu.Lock()
	p.queue = append(p.queue, j)
	if p.senders < maxSenders {
		p.senders++
		go p.send()
	}
	p.mu.Unlock()

	timer := time.NewTimer(p.timeout)
	defer timer.Stop()
	defer j.abandoned.Store(true)
	select {
	case <-j.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
		return fmt.Errorf("no answer from Redis within %v", p.timeout)
	}
}

// take returns the next jobs, or none and retires the sender.
func (p *pipeline) take() (jobs []*job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = slices.DeleteFunc(p.queue, func(j *job) bool { return j.abandoned.Load() })
	count := 0
	for size := 0; count < len(p.queue) && size < maxPipeline; count++ {
		size += len(p.queue[count].invocations)
	}
	if count == 0 {
		p.queue = nil
		p.senders--
	}
	jobs, p.queue = p.queue[:count:count], p.queue[count:]
	return jobs
}

func (p *pipeline) send() {
	for jobs := p.take(); len(jobs) > 0; jobs = p.take() {
		ctx, cancel := context.WithTimeout(context.Background(), p.timeout)
		p.exec(ctx, jobs, func(pipe redis.Pipeliner, call invocation, _ *redis.Cmd) *redis.Cmd {
			return call.script.EvalSha(ctx, pipe, call.keys, call.args...)
		})
		// A server forgets its scripts when it restarts. Those that it refused have not run.
		p.exec(ctx, jobs, func(pipe redis.Pipeliner, call invocation, cmd *redis.Cmd) *redis.Cmd {
			if err := cmd.Err(); err != nil && (errors.Is(err, redis.ErrNoScript) || redis.HasErrorPrefix(err, "NOSCRIPT")) {
				return call.script.Eval(ctx, pipe, call.keys, call.args...)
			}
			return cmd
		})
		cancel()
		for _, j := range jobs {
			close(j.done)
		}
	}
}

// exec replaces each command of the jobs with what queue returns, and sends those that it has queued.
func (p *pipeline) exec(ctx context.Context, jobs []*job, queue func(redis.Pipeliner, invocation, *redis.Cmd) *redis.Cmd) {
	pipe := p.client.Pipeline()
	for _, j := range jobs {
		if j.cmds == nil {
			j.cmds = make([]*redis.Cmd, len(j.invocations))
		}
		for i, call := range j.invocations {
			j.cmds[i] = queue(pipe, call, j.cmds[i])
		}
	}
	sent, err := pipe.Exec(ctx)
	for _, cmd := range sent {
		if cmd := cmd.(*redis.Cmd); err != nil && cmd.Err() == nil && cmd.Val() == nil {
			cmd.SetErr(err) // it never reached a connection
		}
	}
}
