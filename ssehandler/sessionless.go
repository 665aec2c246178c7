package ssehandler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// assumedRevision is that of a request which has neither a session nor a header to name one.
const assumedRevision = "2025-03-26"

// serveSessionless serves a POST of a revision that has sessions, without one.
func (h *Handler) serveSessionless(p post) *jsonrpc.Refusal {
	first := &p.body.Messages[0]
	name, _ := protocol.RevisionHeader(p.r.Header) // Classify has checked it
	name = cmp.Or(name, assumedRevision)
	revision, served := h.offer.Revisions.Find(name)
	if !served && first.Method != protocol.MethodInitialize {
		return h.offer.Revisions.Unsupported(name, nil)
	}
	if refusal := checkBatch(p.body, revision); refusal != nil {
		return refusal
	}
	x := newExchange(h, nil, p, name)
	if x != nil {
		if p.body.Batch && slices.ContainsFunc(p.body.Messages, func(m jsonrpc.Message) bool { return m.Method == protocol.MethodInitialize }) {
			return badRequest("initialize cannot be part of a batch: send it alone")
		}
		x.oneCall = true
		if refusal := x.prepare(p, &record{}); refusal != nil {
			return refusal
		}
	}
	for i := range p.body.Messages {
		if message := &p.body.Messages[i]; !message.IsRequest() && !message.IsResponse() {
			if refusal := h.notifyStateless(newRequest(p.r, message, name, nil, noClient{}), h.invokeInOneCallSession); refusal != nil {
				return refusal
			}
		}
	}
	if x == nil {
		p.w.WriteHeader(http.StatusAccepted)
		return nil
	}
	if refusal := x.admit(); refusal != nil {
		return refusal
	}
	return x.serveOnce(p, nil)
}

var errSessionless = fmt.Errorf("a server without sessions (Sessionless) cannot make requests to the client: %w", errors.ErrUnsupported)

// oneCallSession is the session of one message. Nothing of it is stored.
type oneCallSession struct {
	backend.Client
	state backend.State
}

func (h *Handler) invokeInOneCallSession(ctx context.Context, req *backend.Request) outcome {
	s := &oneCallSession{Client: req.Client, state: backend.State{Version: 1}}
	if req.Method != protocol.MethodInitialize {
		params := `{"protocolVersion":%q,"capabilities":{},"clientInfo":{"name":"","version":""}}`
		s.state = backend.State{
			Version: 1, Revision: req.Revision, InitializeParams: fmt.Appendf(nil, params, req.Revision), Initialized: true, LogLevel: "info",
		}
	}
	req.Session = s
	if h.keeper != nil {
		if refusal := h.attachBackend(req.HTTP, s); refusal != nil {
			return outcome{failure: refusal}
		}
		defer h.guard("Detach", func() { h.keeper.Detach(s) })
	}
	return h.invoke(ctx, req)
}

func (*oneCallSession) ID() string { return "" }

func (s *oneCallSession) State() backend.State { return s.state }

// NotifyOnce drops the notification: it is about a change, which is no part of this call.
func (*oneCallSession) NotifyOnce(context.Context, string, json.RawMessage) error { return nil }

// Terminate has nothing to end that would not end with the call.
func (*oneCallSession) Terminate(context.Context) error { return nil }
