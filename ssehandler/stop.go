package ssehandler

import (
	"net/http"
	"sync"
	"weak"

	"github.com/mcpsse/mcpsse/ssehandler/internal/lifecycle"
	"github.com/mcpsse/mcpsse/ssehandler/internal/session"
)

// stopSignals tell open streams that the HTTP server under them, or the whole handler, is stopping.
type stopSignals struct {
	replica  *lifecycle.Replica
	sessions *session.Registry
	byServer sync.Map // *http.Server to *stopSignal
}

type stopSignal struct {
	once sync.Once
	c    chan struct{}
}

func newStopSignals(replica *lifecycle.Replica, sessions *session.Registry) *stopSignals {
	return &stopSignals{replica: replica, sessions: sessions}
}

// of returns a channel that closes when the server, which may be nil, or the handler begins to stop.
// Every request asks for it, since a server tells only those who have registered before it begins.
func (s *stopSignals) of(server *http.Server) <-chan struct{} {
	if known, ok := s.byServer.Load(server); ok {
		return known.(*stopSignal).c
	}
	known, raced := s.byServer.LoadOrStore(server, &stopSignal{c: make(chan struct{})})
	signal := known.(*stopSignal)
	if server != nil && !raced {
		// A server never forgets a func that was registered, so this one must not keep a retired handler alive.
		signals := weak.Make(s)
		server.RegisterOnShutdown(func() {
			if alive := signals.Value(); alive != nil {
				alive.stop(signal)
			}
		})
	}
	if s.replica.Reached(lifecycle.Draining) {
		s.stop(signal)
	}
	return signal.c
}

func (s *stopSignals) stopAll() {
	for _, signal := range s.byServer.Range {
		s.stop(signal.(*stopSignal))
	}
}

// stop also wakes the readers of stored streams, which look at the channel but do not wait on it.
func (s *stopSignals) stop(signal *stopSignal) {
	s.replica.Advance(lifecycle.ServerStopping)
	signal.once.Do(func() {
		close(signal.c)
		for _, open := range s.sessions.All() {
			open.Streams.WakeAll()
		}
	})
}
