package ssehandler_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/deletes"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/storetest"
)

var walkSeeds = flag.Uint64("seeds", 8, "how many seeds the property test tries")

const (
	walkLength = 200
	// tightStreamBytes holds about five of a walk's messages.
	tightStreamBytes = 2 << 10
)

var walkRevisions = []string{revGetFirst, revPriming, revPlain}

func TestEachEventArrivesOnceAndInOrderOrIsReportedLost(t *testing.T) {
	t.Parallel()
	checkDelivery(t, func(t *testing.T, limits storetest.Limits) (a, b store.Store) {
		memory, err := store.NewMemory(store.MemoryOptions{MaxStreamBytes: limits.MaxStreamBytes, Retention: limits.Retention})
		require.NoError(t, err)
		return memory, memory
	})
}

// openStores returns two replicas' handles on a new, empty store.
type openStores func(t *testing.T, limits storetest.Limits) (a, b store.Store)

// checkDelivery takes a random walk for each seed, the even ones with streams so
// small that they evict. A seed fixes the choices, but not how the goroutines race.
func checkDelivery(t *testing.T, open openStores) {
	for seed := uint64(1); seed <= *walkSeeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := newWalk(t, seed, open)
			defer func() {
				if t.Failed() {
					t.Logf("steps:\n%s\nlog:\n%s", strings.Join(w.history, "\n"), w.logs())
					t.Logf("seed %d failed; repeat it with -run '%s$' -seeds %d -count 20", seed, t.Name(), seed)
				}
			}()
			w.run()
		})
	}
}

// walk drives two replicas from one goroutine, and waits for no delivery that it need not.
type walk struct {
	*recorder
	t        *testing.T
	random   *rand.Rand
	evicts   bool
	replicas []*replica
	begun    chan begunCall

	sessions []*trackedSession
	names    int
	lost     int // events of deleted sessions
	history  []string
}

type begunCall struct {
	*heldCall
	result chan<- []byte
}

func newWalk(t *testing.T, seed uint64, open openStores) *walk {
	w := &walk{recorder: &recorder{}, t: t, random: rand.New(rand.NewPCG(seed, 0)), evicts: seed%2 == 0, begun: make(chan begunCall, 1)}
	limits := storetest.Limits{MaxStreamBytes: 8 << 20, Retention: time.Hour}
	if w.evicts {
		limits.MaxStreamBytes = tightStreamBytes
	}
	a, b := open(t, limits)
	w.replicas = []*replica{w.serve(a), w.serve(b)}
	return w
}

func (w *walk) serve(s store.Store) *replica {
	script := newScript()
	script.on("obey", w.obey)
	handler, err := ssehandler.New(script, ssehandler.Options{Store: s, Logger: w.logger(), Hooks: []backend.Hooks{w.hooks()}})
	require.NoError(w.t, err)
	withDelete, err := deletes.New(handler.Delete, deletes.Options{Logger: w.logger()})
	require.NoError(w.t, err)
	server := httptest.NewServer(withDelete(handler))
	w.t.Cleanup(func() {
		_ = handler.Shutdown(w.t.Context()) // which has ended, so the calls of a failed walk are cut short
		server.Close()
	})
	return &replica{Handler: handler, url: server.URL, client: mcptest.NewClient(w.t, server.URL)}
}

// obey sends its params back, which makes the POST a stream, and leaves the rest to the walk.
func (w *walk) obey(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if err := req.Notify(ctx, "note", req.Params); err != nil {
		return nil, err
	}
	result := make(chan []byte, 1)
	w.begun <- begunCall{&heldCall{Request: req, ctx: ctx}, result}
	select {
	case data := <-result:
		return data, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (w *walk) run() {
	for _, revision := range walkRevisions {
		w.sessions = append(w.sessions, w.open(revision))
	}
	var lots []int
	for i, step := range walkSteps {
		for range step.weight {
			lots = append(lots, i)
		}
	}
	for range walkLength {
		step, s := walkSteps[oneOf(w, lots)], oneOf(w, w.sessions)
		w.history = append(w.history, s.name+": "+step.name)
		step.take(w, s)
	}
	for _, s := range w.sessions {
		w.history = append(w.history, s.name+": answer all, catch up and delete")
		for len(s.running) > 0 {
			w.answer(s, s.running[0])
		}
		w.catchUp(s)
		w.delete(s)
	}

	hooked := 0
	for _, call := range w.fired("EventsLost") {
		hooked += call.n
	}
	assert.GreaterOrEqual(w.t, hooked, w.lost, "the hook hears of every loss")
	assert.NotContains(w.t, w.logs(), "level=ERROR")
}

func oneOf[T any](w *walk, items []T) T { return items[w.random.IntN(len(items))] }

func (w *walk) replica() *replica { return oneOf(w, w.replicas) }
func (w *walk) toss() bool        { return w.random.IntN(2) == 0 }
func (w *walk) burst() int        { return 1 + w.random.IntN(6) }
func (w *walk) pad() int          { return w.random.IntN(500) }
