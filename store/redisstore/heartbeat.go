package redisstore

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpsse/mcpsse/store"
)

// A lost signal is noticed within beatInterval + beatTimeout, which must stay under 5 s.
const (
	beatInterval = time.Second
	beatTimeout  = 2 * time.Second
	// missedInterval is the least time between two Missed signals while beats keep getting lost.
	missedInterval = 3500 * time.Millisecond
)

// beatScript has a key only to choose the shard. It counts as a write, so a demoted primary refuses it.
var beatScript = redis.NewScript(evenFull + "redis.call('PUBLISH', ARGV[2], ARGV[3]) return {'ok'}")

// heartbeat tests the whole way that signals take: each primary publishes a beat,
// which must come back through the subscription. A ping would test only the connection.
type heartbeat struct {
	store    *Store
	receive  func(store.Signal)
	reliable atomic.Bool // changes before the Missed signal that tells of it

	mu       sync.Mutex                 // guards the rest
	awaited  map[string]chan<- struct{} // by the beat's message
	lostAt   time.Time
	missedAt time.Time
}

// run starts a round of beats at each interval and whenever now is signalled, until ctx ends.
func (h *heartbeat) run(ctx context.Context, now <-chan struct{}) {
	var rounds sync.WaitGroup
	defer rounds.Wait()
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	pipeline, prefix := &h.store.pipeline, h.store.options.Prefix
	for keys := pipeline.keyByShard(ctx, prefix); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-now:
		}
		current := pipeline.keyByShard(ctx, prefix)
		if !maps.EqualFunc(keys, current, func(_, _ string) bool { return true }) {
			h.noteLoss() // no beat has tested the way from a new primary
		}
		keys = current
		rounds.Go(func() {
			began := time.Now()
			if h.round(ctx, current) {
				h.noteSuccess(began)
			} else if ctx.Err() == nil {
				pipeline.reloadSlots(ctx)
				h.noteLoss()
			}
		})
	}
}

// round reports whether a beat from each shard came back in time.
func (h *heartbeat) round(ctx context.Context, keys map[string]string) bool {
	ctx, cancel := context.WithTimeout(ctx, beatTimeout)
	defer cancel()
	heard := make(chan struct{}, len(keys))
	var beats []invocation
	for _, key := range keys {
		message := signalBeat + " " + h.store.token()
		h.mu.Lock()
		h.awaited[message] = heard
		h.mu.Unlock()
		defer h.hear(message) // forgets one that never came
		beats = append(beats, invocation{script: beatScript, keys: []string{key}, args: []any{signalBeat, h.store.ownChannel, message}})
	}
	h.store.pipeline.all(ctx, beats...) // a beat that fails is not heard
	for range beats {
		select {
		case <-heard:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (h *heartbeat) hear(message string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if heard, ok := h.awaited[message]; ok {
		delete(h.awaited, message)
		heard <- struct{}{} // it has room for all beats of its round
	}
}

// noteLoss says that signals may be getting lost.
func (h *heartbeat) noteLoss() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lostAt = time.Now()
	if h.reliable.Swap(false) || h.lostAt.Sub(h.missedAt) >= missedInterval {
		h.missedAt = h.lostAt
		h.receive(store.Signal{Kind: store.Missed})
	}
}

// noteSuccess trusts signals again if the round began after the last loss.
func (h *heartbeat) noteSuccess(began time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !began.Before(h.lostAt) && !h.reliable.Swap(true) {
		h.receive(store.Signal{Kind: store.Missed})
	}
}
