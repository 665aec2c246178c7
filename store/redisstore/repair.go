package redisstore

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/store"
)

// Earlier releases add and remove sessions, and know nothing of the index by owner. shared.lua
// notices that one has been at work and leaves a sign, upon which this file repairs the index.

// sweepRepairPause is the least time from one repair to the next that only the sweep asks for.
const sweepRepairPause = time.Minute

// repairs lets one repair run at a time, and lets callers share it.
type repairs struct {
	turn      chan struct{}             // has one slot, which is filled during a repair
	lastBegan atomic.Pointer[time.Time] // of the last one that succeeded
}

func (r *repairs) hasRunSince(since time.Time) bool {
	last := r.lastBegan.Load()
	return last != nil && last.After(since)
}

// repairIndex brings the index by owner in step with the sessions, unless a repair that began after since has done so.
func (s *Store) repairIndex(ctx context.Context, sign string, since time.Time) error {
	if s.repairs.hasRunSince(since) {
		return nil
	}
	select {
	case s.repairs.turn <- struct{}{}:
		defer func() { <-s.repairs.turn }()
	case <-ctx.Done():
		return failure(ctx.Err()).err
	}
	if s.repairs.hasRunSince(since) {
		return nil
	}
	began := time.Now()
	for _, operation := range []string{"unknown", "prune"} {
		for cursor, more := "0", true; more; more = cursor != "0" {
			r := s.pipeline.one(ctx, s.shared(operation, cursor, batchSize))
			cursor = r.text()
			if err := s.indexAll(ctx, r.texts()); r.err != nil || err != nil {
				return cmp.Or(r.err, err)
			}
		}
	}
	s.repairs.lastBegan.Store(&began)
	return s.pipeline.one(ctx, s.shared("repaired", sign)).err
}

// indexAll loads the sessions to learn their owners.
func (s *Store) indexAll(ctx context.Context, ids []string) error {
	args := []any{"index"} // as go-redis takes them
	err := s.loadEach(ctx, ids, func(session store.Session, _ uint64) { args = append(args, session.ID, session.Owner) })
	if err != nil || len(args) == 1 {
		return err
	}
	return s.pipeline.one(ctx, s.shared(args...)).err
}
