package stream

import (
	"context"
	"time"

	"github.com/mcpsse/mcpsse/store"
)

// renewMeanwhile renews the lease until stop is called. A large batch may wait
// for its turn on a slow link to the store for longer than the lease lasts.
func (w *Writer) renewMeanwhile() (stop func()) {
	stopped := make(chan struct{})
	timer := time.AfterFunc(LeaseRenewal, func() { w.renewUntil(w.config.Replica.Context(), stopped) })
	return func() {
		timer.Stop()
		close(stopped)
	}
}

func (w *Writer) renewUntil(ctx context.Context, stopped <-chan struct{}) {
	ticker := time.NewTicker(LeaseRenewal)
	defer ticker.Stop()
	for {
		// This has no serial, which would make the waiting batch look like a repeat. That batch meets any error too.
		_, _ = w.config.Log.Append(ctx, w.stream, store.Batch{Lease: w.lease.ID})
		select {
		case <-ticker.C:
		case <-stopped:
			return
		case <-ctx.Done():
			return
		}
	}
}
