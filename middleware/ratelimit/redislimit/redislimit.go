// Package redislimit keeps the allowances of package ratelimit in Redis, so that
// they hold over all replicas.
//
// Its Redis user needs the keys rate:<Prefix>:* and the commands EVALSHA, EVAL,
// TIME, GET, SET and DEL.
// On a cluster it also needs CLUSTER SLOTS and CLUSTER SHARDS. A key expires once it has refilled.
package redislimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/mcpsse/mcpsse/middleware/ratelimit"
)

// Options say where in Redis the allowances are.
type Options struct {
	// Prefix follows "rate:" in every key. Servers that share a Redis but not
	// their allowances need different ones. The default is "mcpsse".
	Prefix string
}

// New returns a limiter for [ratelimit.Options.Shared]. It does not connect, so a
// server can start while Redis is away. The client stays the caller's to close.
func New(client redis.UniversalClient, options Options) (ratelimit.Limiter, error) {
	if client == nil {
		return nil, errors.New("redislimit: the client is nil")
	}
	return &limiter{rates: redis_rate.NewLimiter(client), prefix: cmp.Or(options.Prefix, "mcpsse") + ":"}, nil
}

type limiter struct {
	rates  *redis_rate.Limiter
	prefix string
}

// Take leaves the work to a goroutine, because by default go-redis goes on reading
// after a context has ended. The client's read timeout or its Close ends that goroutine.
func (l *limiter) Take(ctx context.Context, costs []ratelimit.Cost) (time.Duration, error) {
	type answer struct {
		wait time.Duration
		err  error
	}
	done := make(chan answer, 1)
	go func() {
		wait, err := l.takeAll(ctx, costs)
		done <- answer{wait, err}
	}()
	var a answer
	select {
	case a = <-done:
	case <-ctx.Done():
		a.err = ctx.Err()
	}
	if a.err != nil {
		return 0, fmt.Errorf("redislimit: %w", a.err)
	}
	return a.wait, nil
}

// takeAll tries every cost, to learn the longest wait. If there is one, it gives back what it took.
func (l *limiter) takeAll(ctx context.Context, costs []ratelimit.Cost) (time.Duration, error) {
	var wait time.Duration
	var taken []ratelimit.Cost
	for _, cost := range costs {
		result, err := l.allow(ctx, cost, cost.N)
		if err != nil {
			return 0, err
		}
		if result.Allowed > 0 {
			taken = append(taken, cost)
		} else {
			wait = max(wait, result.RetryAfter, time.Nanosecond)
		}
	}
	if wait == 0 {
		return 0, nil
	}
	for _, cost := range taken {
		if err := l.giveBack(ctx, cost); err != nil {
			return 0, err
		}
	}
	return wait, nil
}

func (l *limiter) giveBack(ctx context.Context, cost ratelimit.Cost) error {
	result, err := l.allow(ctx, cost, -cost.N)
	if err != nil || result.ResetAfter > 0 {
		return err
	}
	// The allowance is whole again, which redis_rate does not store.
	return l.rates.Reset(ctx, l.prefix+cost.Key)
}

func (l *limiter) allow(ctx context.Context, cost ratelimit.Cost, n int) (*redis_rate.Result, error) {
	limit := redis_rate.Limit{Rate: cost.Limit.PerMinute, Burst: cost.Limit.Burst, Period: time.Minute}
	return l.rates.AllowN(ctx, l.prefix+cost.Key, limit, n)
}
