package longcall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/internal/convention"
	"github.com/mcpsse/mcpsse/store"
)

const (
	// leaseTime is how long a home may be silent before its calls count as failed.
	leaseTime = 10 * time.Second
	// pollInterval is how often a record is read without a signal, which may be lost.
	pollInterval = 2 * time.Second
	// sweepInterval is how often expired records are removed.
	sweepInterval = 5 * time.Second
)

// Config is a plugin's options. A zero field means its default.
type Config struct {
	// Name is that of the plugin. One plugin cannot open the records of another.
	Name  string
	Store store.Store
	// TaskTTL is the life of a task, and AnswerTimeout that of a call to which no retry comes.
	TaskTTL, AnswerTimeout time.Duration
	// MaxCalls and MaxOwnerCalls bound the records, and the other two their bytes.
	MaxCalls, MaxOwnerCalls, MaxResultBytes, MaxBytes int
}

// Engine runs the long calls of one plugin on one replica.
type Engine struct {
	config   Config
	records  *records
	watchers watchers
	ledger   ledger

	started atomic.Bool
	// Start sets the rest.
	owner       func(*http.Request) string
	revision    string // that of a one-call session, or "" if the backend has no sessions
	logger      *slog.Logger
	ctx         context.Context // ends at Shutdown
	stop        context.CancelFunc
	unsubscribe func()
	sweeper     sync.WaitGroup
}

// New returns an engine. Its error names the option at fault.
func New(c Config) (*Engine, error) {
	err := errors.Join(
		convention.Positive("TTL", &c.TaskTTL, time.Hour),
		convention.Positive("AnswerTimeout", &c.AnswerTimeout, 10*time.Minute),
		convention.Positive("MaxCalls", &c.MaxCalls, 10_000),
		convention.Positive("MaxOwnerCalls", &c.MaxOwnerCalls, 100),
		convention.Positive("MaxResultBytes", &c.MaxResultBytes, 4<<20),
		convention.Positive("MaxBytes", &c.MaxBytes, 512<<20),
	)
	if err == nil && c.Store == nil {
		c.Store, err = store.NewMemory(store.MemoryOptions{})
	}
	if err != nil {
		return nil, err
	}
	index, ok := c.Store.(store.OwnerIndex)
	if !ok {
		return nil, errors.New("option Store must also be a store.OwnerIndex, as the memory and Redis stores are")
	}
	return &Engine{config: c, records: &records{c, index}, ledger: ledger{limit: c.MaxBytes}}, nil
}

// Plugin returns the plugin that starts and stops the engine.
func (e *Engine) Plugin(wrap func(backend.Handler) backend.Handler) middleware.Plugin {
	return middleware.Plugin{Name: e.config.Name, Wrap: wrap, Start: e.start, Shutdown: e.shutdown}
}

func (e *Engine) start(host middleware.Host) (err error) {
	if e.started.Swap(true) {
		return errors.New("it has been given to a stack already: call New for each stack")
	}
	e.owner, e.logger, e.revision = host.Owner, host.Logger, sessionRevision(host.Backend)
	if e.unsubscribe, err = e.config.Store.Subscribe(context.Background(), e.watchers.receive); err != nil {
		e.started.Store(false)
		return fmt.Errorf("subscribing to the store: %w", err)
	}
	e.ctx, e.stop = context.WithCancel(context.Background())
	e.sweeper.Go(e.sweep)
	return nil
}

func (e *Engine) shutdown(context.Context) error {
	e.stop()
	e.unsubscribe()
	e.sweeper.Wait()
	return nil
}

func (e *Engine) sweep() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-ticker.C:
		}
		if e.records.sweep(e.ctx) != nil {
			continue // calls report an outage
		}
		for _, id := range e.ledger.due() {
			if _, err := e.config.Store.Load(e.ctx, id); errors.Is(err, store.ErrNotFound) {
				e.ledger.release(id)
			}
		}
	}
}

// Key names a record, as one caller asks for it.
type Key struct{ id, owner string }

// Key returns the key by which the caller of a request reaches a record.
func (e *Engine) Key(req *backend.Request, id string) Key {
	key := Key{id: id}
	if name := e.owner(req.HTTP); name != "" {
		key.owner = digest(e.config.Name, name)
	}
	return key
}

// Change reads a record, and stores it if edit, which may be nil or run again, returns true.
// The error is [store.ErrNotFound] for a record that is unknown, expired or another caller's.
func (e *Engine) Change(ctx context.Context, key Key, edit func(*Record) (bool, error)) (*Record, error) {
	return e.records.change(ctx, key, edit)
}

// Result returns the result of a call that has completed.
func (e *Engine) Result(ctx context.Context, r *Record) (json.RawMessage, error) {
	return e.records.result(ctx, r)
}

// Follow calls step now and whenever a record may have changed, until it is done or fails.
// It rides out an outage of the store that is shorter than a lease.
func (e *Engine) Follow(ctx context.Context, key Key, wake <-chan time.Time, step func() (done bool, err error)) error {
	changed, stop := e.watchers.watch(key.id)
	defer stop()
	ticker := time.NewTicker(min(pollInterval, e.config.AnswerTimeout/4+time.Millisecond))
	defer ticker.Stop()
	for reached := time.Now(); ; {
		switch done, err := step(); {
		case err == nil && !done:
			reached = time.Now()
		case !errors.Is(err, errStore) || time.Since(reached) > leaseTime:
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		case <-ticker.C:
		case <-wake:
		}
	}
}
