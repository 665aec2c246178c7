package ssehandler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/sse"
	"github.com/mcpsse/mcpsse/internal/wrapping"
	"github.com/mcpsse/mcpsse/ssehandler/internal/call"
	"github.com/mcpsse/mcpsse/ssehandler/internal/lifecycle"
	"github.com/mcpsse/mcpsse/ssehandler/internal/observe"
	"github.com/mcpsse/mcpsse/ssehandler/internal/session"
	"github.com/mcpsse/mcpsse/ssehandler/internal/stream"
	"github.com/mcpsse/mcpsse/store"
)

// Handler serves one MCP endpoint. It is one replica; call [Handler.Shutdown] to retire it.
type Handler struct {
	options   Options
	backend   backend.Handler      // as New was given it
	sharer    backend.CallerSharer // nil if the backend is none
	offer     protocol.Offer
	replica   *lifecycle.Replica
	observer  *observe.Observer
	sessions  *session.Registry
	runner    *call.Runner
	memory    *memory
	router    *router
	stops     *stopSignals
	signOuts  *signOuts
	forwarder *forwarder // nil unless sessions are pinned

	unsubscribe         func()
	retire, stopBackend sync.Once
}

// New returns a handler for a backend. Its error names the option at fault.
func New(b backend.Handler, options Options) (*Handler, error) {
	h := &Handler{options: options, backend: b, replica: lifecycle.NewReplica()}
	if err := h.build(b); err != nil {
		h.replica.Advance(lifecycle.Retired)
		return nil, fmt.Errorf("ssehandler: %w", err)
	}
	return h, nil
}

// build makes the layers, from the bottom up, and hands each what it needs.
func (h *Handler) build(b backend.Handler) error {
	if b == nil {
		return errors.New("the backend is nil")
	}
	o := &h.options
	limits, err := o.resolve(b)
	if err != nil {
		return err
	}
	if h.offer, err = protocol.NewOffer(o.Revisions, wrapping.Revisions(b), o.Sessionless, o.DisableHTTPSSE); err != nil {
		return err
	}
	h.observer = observe.New(o.Logger, o.Hooks, o.RevealSessionID)

	h.sharer, _ = wrapping.Find[backend.CallerSharer](b)
	sessionKeeper, _ := wrapping.Find[backend.SessionKeeper](b)
	keeper := session.NewKeeper(sessionKeeper, h.observer, h.replica)
	pinned := wrapping.PinsSessions(b) && h.offer.Sessions
	owners, _ := o.Store.(store.OwnerIndex)
	h.sessions = session.NewRegistry(session.Config{
		Store: o.Store, Owners: owners, Replica: h.replica, Observer: h.observer, Keeper: keeper, Owner: o.Owner,
		NewPeer: func(s *session.Session) backend.Session { return stream.NewPeer(o.Store, h.observer, s) },
		Pinned:  pinned, Advertise: o.Advertise,
		Label: o.Label, TTL: o.SessionTTL, UninitializedTTL: o.UninitializedTTL, Poll: o.pollInterval(),
		MaxSessions: o.MaxSessions, MaxOwnerSessions: o.MaxOwnerSessions, MaxCalls: o.MaxSessionCalls,
		Limits: session.Limits{MaxRecordBytes: o.MaxRecordBytes, MaxTotalRecordBytes: o.MaxTotalRecordBytes, MaxInitializeValues: o.MaxInitializeValues},
	})
	h.memory = newMemory(o.MaxHeldBytes, o.Owner)
	streams := &stream.Config{
		Log: o.Store, Replica: h.replica, Observer: h.observer,
		Timeouts: sse.Timeouts{KeepAlive: o.KeepAlive, Write: o.WriteTimeout, Hold: h.memory.holdWrite},
		Poll:     o.pollInterval(), IdlePoll: min(stream.IdlePollInterval, o.SessionTTL/2, o.UninitializedTTL/2),
		Retry: o.Retry, IdleTimeout: o.IdleTimeout, SessionTTL: o.SessionTTL,
		CloseIdleInitialized: o.CloseIdleInitialized, ParkIdleStreams: o.ParkIdleStreams,
	}
	wrapped, err := call.NewBackend(b, o.Wrap, keeper, h.observer, h.offer.Revisions)
	if err != nil {
		return err
	}
	h.runner = call.NewRunner(call.Config{
		Backend: wrapped, Replica: h.replica, Observer: h.observer,
		Retry: o.Retry, CallTimeout: o.CallTimeout, MaxSessionCalls: o.MaxSessionCalls, MaxStatelessCalls: o.MaxStatelessCalls,
	})
	h.router = newRouter(h.offer, limits, o, h.sessions, streams, h.runner, h.memory)
	h.signOuts = &signOuts{clock: owners, runner: h.runner}
	h.stops = newStopSignals(h.replica, h.sessions)
	if pinned {
		h.forwarder = newForwarder(h.sessions, h.stops, h.router.resumer, o.WriteTimeout)
	}

	if h.unsubscribe, err = o.Store.Subscribe(h.replica.Context(), h.receive); err != nil {
		return fmt.Errorf("option Store: %w", err)
	}
	if h.offer.Sessions {
		h.sessions.StartSweeping()
	}
	return nil
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.replica.BeginWork()
	defer h.replica.EndWork()
	if h.sharer != nil {
		r = h.sharer.ShareCaller(r)
	}
	if r = h.forwarder.route(w, r); r == nil {
		return
	}
	r, upload := h.memory.budget.Cover(r)
	if upload != nil {
		defer upload.Release()
	}
	server, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	if server != nil && server.WriteTimeout > 0 {
		// The server's timeout would run out while a call works, and in HTTP/2 that resets the stream.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
		defer sse.SetWriteTimeout(w, h.options.WriteTimeout) // net/http writes the rest after the handler
	}
	if refusal := h.router.serve(w, r, h.stops.of(server)); refusal != nil {
		sse.SetWriteTimeout(w, h.options.WriteTimeout)
		refusal.Write(w)
		h.observer.Refused(r, refusal)
	}
}

// LimitMemory is a middleware that counts request bodies toward MaxHeldBytes when
// something ahead of the handler reads them, as package headers does. Put it
// outside that. A stack of package middleware has it already.
func (h *Handler) LimitMemory(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r, upload := h.memory.budget.Cover(r)
		if upload != nil {
			defer upload.Release()
		}
		next.ServeHTTP(w, r)
	})
}

// ForwardPinned is a middleware that forwards the requests of a session which is pinned
// to another replica. The handler does so too; put this right behind authentication so that
// later middlewares see each request once. A stack of package middleware has it already.
func (h *Handler) ForwardPinned(next http.Handler) http.Handler {
	if h.forwarder == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r = h.forwarder.route(w, r); r != nil {
			next.ServeHTTP(w, r)
		}
	})
}

// Ready returns nil if this replica should be sent requests. It fails after Drain
// or Shutdown, and while the store of its sessions cannot be reached.
func (h *Handler) Ready(ctx context.Context) error {
	if h.replica.Reached(lifecycle.Draining) {
		return errors.New("ssehandler: the server is shutting down")
	}
	if !h.offer.Sessions {
		return nil
	}
	// No such session exists, so a store that works says that it is not found.
	if _, err := h.options.Store.Load(ctx, protocol.NewSessionID("ready", time.Now())); !errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("ssehandler: the store cannot be reached: %w", err)
	}
	return nil
}

// Drain sends listening clients to other replicas: their streams end with a retry
// hint, and so do any that open here later. Calls are still served. It lets a
// rolling restart empty its connections before [http.Server.Shutdown] closes them.
//
// An HTTP+SSE stream ends once this replica's calls have answered on it. A new subscriptions/listen
// is not served.
func (h *Handler) Drain() {
	h.replica.Advance(lifecycle.Draining)
	h.stops.stopAll()
}

// abortGrace is how long Shutdown, once out of time, lets the errors of the calls
// that it has aborted take to reach the store and the clients.
const abortGrace = 500 * time.Millisecond

// Shutdown retires this replica and leaves stored sessions intact, unless they are
// pinned to it. New calls and sessions get 503, listening streams end with a retry hint, and running calls
// finish; their clients can still answer, cancel and resume meanwhile. If ctx
// ends first, the remaining calls fail and Shutdown returns the context's error,
// as it does if the backend is still detaching sessions then.
//
// [http.Server.Shutdown] alone ends listening streams too, but does not wait
// for a call whose client has disconnected.
func (h *Handler) Shutdown(ctx context.Context) error {
	h.replica.Advance(lifecycle.Refusing)
	h.Drain()
	err := h.replica.Wait(ctx)
	if err != nil {
		h.runner.AbortAll(h.sessions.All())
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortGrace)
		defer cancel()
		_ = h.replica.Wait(grace) // a backend that ignores its context is left behind
	}
	h.retire.Do(func() {
		h.replica.Advance(lifecycle.Retired)
		h.unsubscribe()
		h.sessions.Close()
		if h.forwarder != nil {
			h.forwarder.transport.CloseIdleConnections()
		}
	})
	if err == nil {
		err = h.replica.Wait(ctx)
	}
	if shutdowner, ok := wrapping.Find[backend.Shutdowner](h.backend); ok {
		h.stopBackend.Do(func() { err = errors.Join(err, shutdowner.ShutdownBackend(ctx)) })
	}
	return err
}
