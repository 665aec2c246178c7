// Package ssehandler is the core of the transport: one [http.Handler] that
// serves HTTP+SSE (2024-11-05), Streamable HTTP (2025-03-26 to 2025-11-25) and
// stateless (2026-07-28) clients, with streams that resume on any replica.
//
// It checks no Origin and answers DELETE with 405. Package middleware puts it
// behind the middlewares that do, and is what most programs should use.
package ssehandler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/wrapping"
	"github.com/mcpsse/mcpsse/store"
)

// Handler serves one MCP endpoint. It is one replica; call [Handler.Shutdown] to retire it.
type Handler struct {
	options Options
	limits  jsonrpc.Limits
	offer   protocol.Offer
	store   store.Store
	inner   backend.Handler       // as New was given it
	backend backend.Handler       // with the wrappers around it
	keeper  backend.SessionKeeper // nil if the backend is none
	replica string                // names this handler in stored records

	// ctx is for work that outlives its request. It ends when Shutdown does.
	ctx    context.Context
	cancel context.CancelFunc

	observer
	sessions      registry
	subscriptions subscriptions
	load          workload
	workers       workers
	detaching     detachQueue
	cohort        cohort
	timers        sync.Pool // of stopped *time.Timer
	unsubscribe   func()
	sweeper       *time.Timer
	retire        sync.Once
	flushWarning  sync.Once
}

// New returns a handler for a backend. Its error names the option at fault.
func New(b backend.Handler, options Options) (*Handler, error) {
	h, err := newHandler(b, options)
	if err != nil {
		return nil, fmt.Errorf("ssehandler: %w", err)
	}
	return h, nil
}

func newHandler(b backend.Handler, options Options) (*Handler, error) {
	if b == nil {
		return nil, errors.New("the backend is nil")
	}
	limits, err := options.resolve()
	if err != nil {
		return nil, err
	}
	if namer, ok := wrapping.Find[backend.OwnerNamer](b); ok && options.Owner == nil {
		options.Owner = namer.Owner
	}
	h := &Handler{options: options, limits: limits, store: options.Store, inner: b, replica: protocol.Random(8)}
	h.init(&options)
	h.cohort.init()
	h.load.quiet = make(chan struct{}, 1)
	h.keeper, _ = wrapping.Find[backend.SessionKeeper](b)

	if h.offer, err = protocol.NewOffer(options.Revisions, wrapping.Revisions(b), options.Sessionless, options.DisableHTTPSSE); err != nil {
		return nil, err
	}
	h.backend = wrapping.Consistent(backend.HandlerFunc(h.handleAndRecord))
	if options.Wrap != nil {
		if h.backend = options.Wrap(h.backend); h.backend == nil {
			return nil, errors.New("option Wrap returned nil")
		}
	}
	if h.store == nil {
		if h.store, err = store.NewMemory(store.MemoryOptions{}); err != nil {
			return nil, err
		}
	}

	h.ctx, h.cancel = context.WithCancel(context.Background())
	if h.unsubscribe, err = h.store.Subscribe(h.ctx, h.receive); err != nil {
		h.cancel()
		return nil, fmt.Errorf("option Store: %w", err)
	}
	h.startSweeper()
	return h, nil
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.load.enter()
	defer h.load.leave()
	stopping := h.stopping(r)

	if server, _ := r.Context().Value(http.ServerContextKey).(*http.Server); server != nil && server.WriteTimeout > 0 {
		// It would run out while a call works, and in HTTP/2 that resets the stream.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
		defer h.boundWrite(w) // net/http writes the rest after the handler
	}

	refusal := h.offer.CheckMethod(w, r)
	switch {
	case refusal != nil:
	case r.Method == http.MethodPost:
		refusal = h.servePOST(w, r, stopping)
	case r.Method == http.MethodGet:
		refusal = h.serveGET(w, r, stopping)
	default:
		refusal = protocol.MethodNotAllowed(w, "", http.MethodGet, http.MethodPost)
	}
	if refusal != nil {
		h.refused(r, refusal)
		h.boundWrite(w)
		refusal.Write(w)
	}
}

func (h *Handler) boundWrite(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(h.options.WriteTimeout)) // not every writer has deadlines
}

// post is one POST on its way through the handler.
type post struct {
	w       http.ResponseWriter
	r       *http.Request
	body    *jsonrpc.Body
	accept  protocol.Accept
	flushes bool
}

func (h *Handler) servePOST(w http.ResponseWriter, r *http.Request, stopping <-chan struct{}) *jsonrpc.Refusal {
	body, refusal := jsonrpc.Read(w, r, h.limits)
	if refusal != nil {
		return refusal
	}
	stateless, refusal := h.offer.Revisions.Classify(r, body)
	if refusal != nil {
		return refusal
	}
	p := post{w: w, r: r, body: body, accept: protocol.ParseAccept(r.Header["Accept"]), flushes: canFlush(w)}
	switch {
	case stateless:
		refusal = h.serveStateless(p, stopping)
	case !h.offer.Sessions:
		refusal = h.serveSessionless(p)
	default:
		refusal = h.serveInSession(p, stopping)
	}
	if refusal != nil && refusal.Status != http.StatusNotFound { // see protocol.SessionNotFound
		refusal.ID = body.RequestID()
	}
	return refusal
}

func (h *Handler) serveInSession(p post, stopping <-chan struct{}) *jsonrpc.Refusal {
	id, refusal := protocol.SessionID(p.r)
	first := &p.body.Messages[0]
	switch {
	case refusal != nil:
		return refusal
	case p.body.Batch && first.Method == protocol.MethodInitialize:
		return badRequest("initialize cannot be part of a batch: send it alone")
	case id == "" && first.IsRequest() && first.Method == protocol.MethodInitialize:
		return h.serveInitialize(p)
	case id == "":
		return protocol.SessionMissing()
	}
	s, version, refusal := h.findSession(p.r, id)
	if refusal != nil {
		return refusal
	}
	x, refusal := s.dispatch(p, version)
	switch {
	case refusal != nil:
		return refusal
	case x == nil:
		p.w.WriteHeader(http.StatusAccepted)
		return nil
	case s.record.Load().GetFirst:
		return x.serveGetFirst(p)
	default:
		return x.serveStreamable(p, stopping)
	}
}

func badRequest(format string, args ...any) *jsonrpc.Refusal {
	return jsonrpc.Refuse(http.StatusBadRequest, jsonrpc.CodeInvalidRequest, format, args...)
}

func unavailable(format string, args ...any) *jsonrpc.Refusal {
	return jsonrpc.Refuse(http.StatusServiceUnavailable, jsonrpc.CodeInternal, format, args...)
}

// storeRefusal answers a request for which the store has returned err.
func (h *Handler) storeRefusal(err error) *jsonrpc.Refusal {
	if errors.Is(err, store.ErrNotFound) {
		return protocol.SessionNotFound()
	}
	h.storeFailed(err)
	if errors.Is(err, protocol.ErrFormat) {
		return unavailable("the session was stored by another release: try again")
	}
	return protocol.StoreUnavailable()
}
