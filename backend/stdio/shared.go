package stdio

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/stdio/internal/child"
	"github.com/mcpsse/mcpsse/backend/stdio/internal/pool"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

const (
	// After a crash the next child starts after firstBackoff, which doubles with each further crash.
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 5 * time.Second
	// crashMemory is how long a crash counts.
	crashMemory = 30 * time.Second
)

// sharedChildren serve the calls that have no session: one child for each caller.
type sharedChildren struct {
	launcher *launcher

	mu       sync.Mutex // guards the maps, whose keys are caller ids, and "" for anonymous callers
	children map[string]*sharedChild
	crashes  map[string]crash
}

type sharedChild struct {
	*pool.Member // is set before ready is closed, unless the start has failed
	ready        chan struct{}
	params       toolParams
}

type crash struct {
	at      time.Time
	backoff time.Duration
}

func newSharedChildren(l *launcher) *sharedChildren {
	return &sharedChildren{launcher: l, children: map[string]*sharedChild{}, crashes: map[string]crash{}}
}

func (s *sharedChildren) handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	c, err := s.use(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Release()
	if req.Method == methodListTools {
		defer c.params.forget() // The client may now know newer schemas than we do.
	}
	return forward(ctx, c.Child, req)
}

// use returns the running child of the caller of ctx, who then releases it.
func (s *sharedChildren) use(ctx context.Context) (*sharedChild, error) {
	var id string
	if caller := namedCaller(ctx); caller != nil {
		id = caller.ID
	}
	for {
		c, isNew, notBefore := s.find(id)
		if isNew {
			return c, s.start(ctx, id, c, notBefore)
		}
		select {
		case <-c.ready:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if c.Member != nil && c.Use() {
			return c, nil
		}
		s.remove(id, c)
	}
}

// find returns a caller's child. If it is new, the caller of find must start it.
func (s *sharedChildren) find(id string) (c *sharedChild, isNew bool, notBefore time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c = s.children[id]; c != nil {
		return c, false, notBefore
	}
	c = &sharedChild{ready: make(chan struct{})}
	s.children[id] = c
	last := s.crashes[id]
	return c, true, last.at.Add(last.backoff)
}

func (s *sharedChildren) start(ctx context.Context, id string, c *sharedChild, notBefore time.Time) (err error) {
	defer func() {
		if c.Member == nil {
			s.remove(id, c)
		}
		close(c.ready)
	}()
	select {
	case <-time.After(time.Until(notBefore)):
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.Member, err = s.launcher.start(ctx, nil); err != nil {
		return err
	}
	// Any answer to this shows that the child has started. It is sent first, since a client's call may rightly take long.
	answered := s.launcher.expectAnswer(c.Child)
	first, sendErr := c.Send(context.Background(), ownRequest(protocol.MethodDiscover))
	go func() {
		if sendErr == nil {
			_, _ = first.Wait()
		}
		answered()
		<-c.Ended()
		s.remove(id, c)
	}()
	return nil
}

// remove forgets a child that has ended or never started, and records a crash.
func (s *sharedChildren) remove(id string, c *sharedChild) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.children[id] != c {
		return
	}
	delete(s.children, id)
	if c.Member != nil && !errors.Is(c.Err(), child.ErrStopped) {
		maps.DeleteFunc(s.crashes, func(_ string, old crash) bool { return time.Since(old.at) > crashMemory })
		s.crashes[id] = crash{at: time.Now(), backoff: min(max(2*s.crashes[id].backoff, firstBackoff), maxBackoff)}
	}
}
