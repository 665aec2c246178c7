package ssehandler

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/pending"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/wrapping"
)

// dispatch deals with the responses and notifications of a POST in a session, in
// order, and returns its requests as an exchange, or nil if it has none.
func (s *session) dispatch(p post, version uint64) (*exchange, *jsonrpc.Refusal) {
	rec := s.record.Load()
	revision := rec.revision()
	if refusal := checkBatch(p.body, revision); refusal != nil {
		return nil, refusal
	}
	x := newExchange(s.h, s, p, revision.Name)
	if x != nil {
		x.version = version
		if refusal := x.prepare(p, rec); refusal != nil {
			return nil, refusal
		}
	}
	for i := range p.body.Messages {
		message := &p.body.Messages[i]
		if message.IsRequest() {
			continue
		}
		// Handlers of notifications outlive their POST too. Answers and cancellations free others, so they pass.
		if limit := s.h.options.MaxSessionCalls; int(s.notifying.Load()) >= limit && !message.IsResponse() && message.Method != protocol.MethodCancelled {
			return nil, jsonrpc.Refuse(http.StatusTooManyRequests, jsonrpc.CodeInvalidRequest,
				"a session may have %d notifications being handled (MaxSessionCalls): try again", limit)
		}
		// A client that hangs up right after its POST has still sent the message.
		ctx := context.WithoutCancel(p.r.Context())
		var err error
		if message.IsResponse() {
			err = s.takeAnswer(ctx, message)
		} else {
			err = s.takeNotification(ctx, newRequest(p.r, message, revision.Name, s, sessionClient{s}))
		}
		if err != nil {
			return nil, s.h.storeRefusal(err)
		}
	}
	return x, nil
}

// prepare refuses requests that the session cannot take, before the backend sees any.
func (x *exchange) prepare(p post, rec *record) *jsonrpc.Refusal {
	if refusal := p.accept.Check(false); refusal != nil && !rec.GetFirst {
		return refusal
	}
	for i := range x.calls {
		req := &x.calls[i].Request
		if req.Method == protocol.MethodInitialize {
			if x.session != nil && !rec.GetFirst { // even while its first one still runs
				return repeatedInitialize()
			}
			if refusal := x.h.negotiate(req); refusal != nil {
				return refusal
			}
		}
		if isRecorded(req.Method) {
			if refusal := rec.check(req, x.h.options.MaxRecordBytes); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}

func checkBatch(body *jsonrpc.Body, revision protocol.Revision) *jsonrpc.Refusal {
	if body.Batch && !revision.Batches {
		return badRequest("protocol version %s has no batches: send one message a request", revision.Name)
	}
	return nil
}

// negotiate proposes a revision in an initialize request.
func (h *Handler) negotiate(req *backend.Request) *jsonrpc.Refusal {
	requested := jsonrpc.StringMember(req.Params, "protocolVersion")
	revision, ok := h.offer.Revisions.Negotiate(requested)
	if !ok {
		return h.offer.Revisions.Unsupported(requested, nil)
	}
	req.Revision = revision.Name
	if revision.Name != requested && requested != "" && len(h.options.Revisions) > 0 {
		// An SDK negotiates from the params, and does not know of the option.
		req.Params = jsonrpc.WithMember(req.Params, "protocolVersion", jsonrpc.AppendString(nil, revision.Name))
	}
	return nil
}

func (s *session) takeNotification(ctx context.Context, req backend.Request) error {
	if req.Method == protocol.MethodCancelled {
		// First, or a backend that acts on it could get a response out for the cancelled call.
		if err := s.cancel(ctx, req.Params); err != nil {
			return err
		}
	}
	s.notify(ctx, req)
	if req.Method != protocol.MethodInitialized {
		return nil
	}
	return s.update(ctx, func(rec *record) bool {
		changed := rec.hasInitialized() && !rec.Initialized
		rec.Initialized = true
		return changed
	})
}

// noStream is the name of no stream, so only the session's end and missed signals wake its waiters.
const noStream = "~"

// notify hands the backend a notification, in a context that ends with the session.
func (s *session) notify(ctx context.Context, req backend.Request) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.notifying.Add(1)
	ctx, release := pending.Track(ctx, func() { s.notifying.Add(-1) })
	defer release()
	w := s.watch(noStream)
	defer s.unwatch(w)
	for done := s.h.notify(ctx, req); ; {
		if s.isReleased() {
			cancel()
		}
		select {
		case <-done:
			return
		case <-w.wake:
		}
	}
}

// notify starts the backend on a notification. Nothing answers one, so its result is dropped.
func (h *Handler) notify(ctx context.Context, req backend.Request) (done <-chan struct{}) {
	return spawn(func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		lent := req
		h.invoke(wrapping.WithBase(ctx, &req), &lent)
	})
}

func newRequest(r *http.Request, message *jsonrpc.Message, revision string, s *session, client backend.Client) backend.Request {
	req := backend.Request{
		Client: client, Method: message.Method, ID: message.ID, Params: message.Params,
		Name: message.Name, Arguments: message.Arguments, Meta: message.Meta, Revision: revision, HTTP: r,
	}
	if s != nil {
		req.Session = s
	}
	return req
}

// sessionClient is the client of a notification, which has no stream but the session's.
type sessionClient struct{ *session }

func (sessionClient) Disconnect(time.Duration) {}

// noClient is the client of a notification that has no session either.
type noClient struct{}

func (noClient) Notify(context.Context, string, json.RawMessage) error { return backend.ErrClosed }

func (noClient) Call(context.Context, string, json.RawMessage) (json.RawMessage, error) {
	return nil, errors.ErrUnsupported
}

func (noClient) Disconnect(time.Duration) {}
