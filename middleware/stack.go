// Package middleware composes the whole transport: an ordered stack of named
// plugins around the core handler. A request travels
//
//	tracing → origin → auth → headers → deletes → ssehandler → backend
//
// and no body is read before origin and auth have passed it.
package middleware

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/deletes"
	"github.com/mcpsse/mcpsse/headers"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/option"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/wrapping"
	"github.com/mcpsse/mcpsse/origin"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/tracing"
)

// Options configure a [Stack]. The zero value serves loopback clients from a memory store.
type Options struct {
	// Auth is your own authentication. It runs after preflight requests have been
	// answered, and before any body is read. To bind sessions to the caller, set
	// Core.Owner too, unless the backend names callers itself, as gosdk does.
	Auth func(http.Handler) http.Handler
	// Logger is for every part that has none of its own. The default is [slog.Default].
	Logger *slog.Logger

	// Core configures sessions, streams and the store.
	Core ssehandler.Options
	// Origin says which browsers and hosts are let in.
	Origin origin.Options
	// Headers shares its body limits, Revisions and Sessionless with Core, so
	// setting either sets both. ParamHeaders defaults to the backend's.
	Headers headers.Options
	// Tracing says where spans and metrics go.
	Tracing tracing.Options
}

// Stack is an MCP endpoint. Mount it for all methods at one path.
type Stack struct {
	core        *ssehandler.Handler
	handler     http.Handler
	bodyTimeout time.Duration
}

// New builds the stack around a backend, and then makes the edits. Its error
// names the option or the plugin at fault.
func New(b backend.Handler, options Options, edits ...Edit) (*Stack, error) {
	offer, err := options.share(b)
	if err != nil {
		return nil, fmt.Errorf("middleware: %w", err)
	}
	s := &Stack{bodyTimeout: cmp.Or(options.Headers.BodyTimeout, jsonrpc.DefaultLimits.Timeout)}
	plugins, err := s.builtins(&options, offer)
	for _, edit := range edits {
		if err == nil {
			plugins, err = edit.apply(plugins)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("middleware: %w", err)
	}

	var middlewares []func(http.Handler) http.Handler
	var wrappers []func(backend.Handler) backend.Handler
	core := options.Core
	warnOfAuth(b, &options, &core, offer, plugins, edits)
	core.Hooks = slices.Clone(core.Hooks)
	for _, plugin := range plugins {
		middlewares, wrappers = append(middlewares, rewound(plugin.Middleware)), append(wrappers, keepConsistent(plugin.Wrap))
		core.Hooks = append(core.Hooks, plugin.Hooks)
	}
	core.Wrap = nest(append(wrappers, core.Wrap))
	if s.core, err = ssehandler.New(b, core); err != nil {
		return nil, fmt.Errorf("middleware: %w", err)
	}
	s.handler = s.core.LimitMemory(nest(middlewares)(s.core))
	return s, nil
}

// rewound lets the handler inside a middleware read the body from its start, whatever the middleware has read of it.
func rewound(middleware func(http.Handler) http.Handler) func(http.Handler) http.Handler {
	if middleware == nil {
		return nil
	}
	return func(next http.Handler) http.Handler {
		return middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			jsonrpc.Rewind(r)
			next.ServeHTTP(w, r)
		}))
	}
}

// keepConsistent makes what a wrapper assigns in a request hold for the wrappers inside it.
func keepConsistent(wrap func(backend.Handler) backend.Handler) func(backend.Handler) backend.Handler {
	if wrap == nil {
		return nil
	}
	return func(next backend.Handler) backend.Handler { return wrap(wrapping.Consistent(next)) }
}

// share passes on what one part knows and another needs.
func (o *Options) share(b backend.Handler) (protocol.Offer, error) {
	for _, logger := range []**slog.Logger{&o.Core.Logger, &o.Origin.Logger, &o.Headers.Logger} {
		*logger = cmp.Or(*logger, o.Logger)
	}
	// Both parts apply the body limits, so one that is raised must be raised in both.
	h, core := &o.Headers, &o.Core
	shareLimit(&h.MaxBodyBytes, &core.MaxBodyBytes)
	shareLimit(&h.BodyTimeout, &core.BodyTimeout)
	shareLimit(&h.MaxDepth, &core.MaxDepth)
	shareLimit(&h.MaxBatch, &core.MaxBatch)
	if declarer, ok := wrapping.Find[backend.ParamDeclarer](b); ok && h.ParamHeaders == nil {
		h.ParamHeaders = declarer.ParamHeaders
	}
	shareLimit(&h.Sessionless, &core.Sessionless)

	if len(core.Revisions) == 0 {
		core.Revisions = h.Revisions
	} else if len(h.Revisions) > 0 && !slices.Equal(h.Revisions, core.Revisions) {
		return protocol.Offer{}, errors.New("options Core.Revisions and Headers.Revisions differ: set one of them")
	}
	offer, err := protocol.NewOffer(core.Revisions, wrapping.Revisions(b), core.Sessionless, core.DisableHTTPSSE)
	h.Revisions = offer.Revisions.Names()
	return offer, err
}

func shareLimit[T comparable](a, b *T) { *a, *b = cmp.Or(*a, *b), cmp.Or(*b, *a) }

func (s *Stack) builtins(options *Options, offer protocol.Offer) ([]Plugin, error) {
	instruments, tracingErr := tracing.NewInstruments(options.Tracing)
	checkOrigin, originErr := origin.New(options.Origin)
	checkHeaders, headersErr := headers.New(options.Headers)
	// The core does not exist yet: it needs the plugins' hooks.
	terminate := func(r *http.Request, id string) error { return s.core.Delete(r, id) }
	serveDelete, deletesErr := deletes.New(terminate, deletes.Options{Logger: options.Logger})
	if !offer.Sessions {
		serveDelete = nil
	}
	if !offer.HTTPSSE {
		checkHeaders = Chain(checkMethod(offer, option.Logger(options.Headers.Logger)), checkHeaders)
	}
	return []Plugin{
		{Name: Tracing, Middleware: instruments.Middleware, Wrap: instruments.Wrap, Hooks: instruments.Hooks},
		{Name: Origin, Middleware: checkOrigin},
		{Name: Auth, Middleware: options.Auth},
		{Name: Headers, Middleware: checkHeaders},
		{Name: Deletes, Middleware: serveDelete},
	}, errors.Join(tracingErr, originErr, headersErr, deletesErr)
}

// checkMethod gives the core's 405 ahead of any complaint about headers, which a health probe does not set.
func checkMethod(offer protocol.Offer, logger *slog.Logger) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if refusal := offer.CheckMethod(w, r); refusal != nil {
				refusal.Log(r, logger, Headers)
				refusal.Write(w)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

// ServeHTTP implements [http.Handler].
func (s *Stack) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		jsonrpc.LimitUnread(w, r, s.bodyTimeout)
	}
	s.handler.ServeHTTP(w, r)
	if r.Method == http.MethodPost { // nearly always read by now; a refusal goes out after this
		jsonrpc.LimitUnread(w, r, s.bodyTimeout)
	}
}

// Send puts one event on a session's listening stream. See [ssehandler.Handler.Send].
func (s *Stack) Send(ctx context.Context, sessionID string, data []byte) error {
	return s.core.Send(ctx, sessionID, data)
}

// Broadcast sends a notification to all who should get it. See [ssehandler.Handler.Broadcast].
func (s *Stack) Broadcast(ctx context.Context, method string, params json.RawMessage) error {
	return s.core.Broadcast(ctx, method, params)
}

// Close ends the connection of a session's listening stream. See [ssehandler.Handler.Close].
func (s *Stack) Close(ctx context.Context, sessionID string) error {
	return s.core.Close(ctx, sessionID)
}

// Terminate ends a session. See [ssehandler.Handler.Terminate].
func (s *Stack) Terminate(ctx context.Context, sessionID string) error {
	return s.core.Terminate(ctx, sessionID)
}

// Drain sends listening clients to other replicas. See [ssehandler.Handler.Drain].
func (s *Stack) Drain() { s.core.Drain() }

// Shutdown waits for running calls and retires this replica. See [ssehandler.Handler.Shutdown].
func (s *Stack) Shutdown(ctx context.Context) error { return s.core.Shutdown(ctx) }
