package longcall

import (
	"slices"
	"sync"

	"github.com/mcpsse/mcpsse/store"
)

// watchers pass the store's signals to those who wait for a record to change.
type watchers struct {
	mu   sync.Mutex
	byID map[string][]chan struct{}
}

func (w *watchers) watch(id string) (changed chan struct{}, stop func()) {
	changed = make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byID == nil {
		w.byID = map[string][]chan struct{}{}
	}
	w.byID[id] = append(w.byID[id], changed)
	return changed, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.byID[id] = slices.DeleteFunc(w.byID[id], func(c chan struct{}) bool { return c == changed }); len(w.byID[id]) == 0 {
			delete(w.byID, id)
		}
	}
}

func (w *watchers) receive(signal store.Signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch signal.Kind {
	case store.SessionChanged:
		wake(w.byID[signal.Stream.Session]...)
	case store.Missed:
		for _, channels := range w.byID {
			wake(channels...)
		}
	default:
	}
}

func wake(channels ...chan struct{}) {
	for _, c := range channels {
		select {
		case c <- struct{}{}:
		default:
		}
	}
}
