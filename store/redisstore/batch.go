package redisstore

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// minPageBytes is the size of page that a read may return in the fullest batch.
	minPageBytes = 16 << 10
	// sourceBytes is the size from which a batch carries the source of its scripts.
	// That costs less than sending it all again to a server that has forgotten them.
	sourceBytes = 128 << 10
)

// batch is the tasks of one round trip.
type batch struct {
	tasks   []*task
	bytes   int
	timeout time.Duration
}

// sentOnce is a command that go-redis redirects, but does not repeat. It would repeat
// the whole batch, with the scripts that have run, and make them all wait.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }

// exec sends the batch, and leaves each result in its task's cmd. The primary is the argument of fence.lua.
func (b *batch) exec(client redis.UniversalClient, primary string) {
	ctx, cancel := context.WithTimeout(context.Background(), b.timeout)
	defer cancel()
	pipe := client.Pipeline()
	var loaded []*redis.Script
	for _, t := range b.tasks {
		args, run := t.args, t.script.EvalSha
		if t.readsPage() {
			args = append(slices.Clip(args), max(minPageBytes, maxBatchBytes/len(b.tasks), 2*t.bytes))
		}
		if t.withSource || b.bytes >= sourceBytes && !t.readsPage() && !slices.Contains(loaded, t.script) {
			loaded, run = append(loaded, t.script), t.script.Eval
		}
		t.cmd = run(ctx, pipe, t.keys, append(slices.Clip(args), primary)...)
	}
	pipe.Discard() // it has only built the commands
	for _, t := range b.tasks {
		_ = pipe.Process(ctx, sentOnce{t.cmd}) // this only queues
	}
	_, err := pipe.Exec(ctx)
	for _, t := range b.tasks {
		if err != nil && t.cmd.Err() == nil && t.cmd.Val() == nil {
			t.cmd.SetErr(err) // it never reached a connection
		}
	}
}
