package call

import (
	"context"
	"time"
)

const (
	// largeParams is the size from which a call is staggered.
	largeParams = 512 << 10
	// decodeTime is how long a backend is given, for each MiB, before the next large call starts anyway.
	decodeTime = 125 * time.Millisecond
)

// stagger starts no more large calls at a time than there are processors. A backend
// holds several copies of the params while it decodes them, so starting all at once
// would multiply the memory and finish no sooner. It has one slot for each processor.
type stagger chan struct{}

// wait returns when the call may start, or when ctx ends. The caller must call done when the call has ended.
func (s stagger) wait(ctx context.Context, params []byte) (done func()) {
	if len(params) < largeParams {
		return func() {}
	}
	select {
	case s <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	free := func() { <-s }
	timer := time.AfterFunc(decodeTime*time.Duration(len(params))>>20, free)
	return func() {
		if timer.Stop() {
			free()
		}
	}
}
