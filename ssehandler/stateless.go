package ssehandler

import (
	"net/http"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// serveStateless serves revision 2026-07-28: no session, no event ids and no
// store, and a client cancels its call by disconnecting.
func (h *Handler) serveStateless(p post, stopping <-chan struct{}) *jsonrpc.Refusal {
	message := &p.body.Messages[0]
	if !message.IsRequest() {
		if h.ctx.Err() != nil {
			return shuttingDown()
		}
		revision, _ := protocol.RevisionHeader(p.r.Header) // Classify has checked it
		<-h.notify(p.r.Context(), newRequest(p.r, message, revision, nil, noClient{}))
		p.w.WriteHeader(http.StatusAccepted)
		return nil
	}
	x := newExchange(h, nil, p, message.Revision)
	if refusal := p.accept.Check(x.isSubscription()); refusal != nil {
		return refusal
	}
	if x.isSubscription() {
		defer h.subscriptions.remove(&x.calls[0])
	} else {
		stopping = nil // a call runs to its end
	}
	select {
	case <-stopping:
		return shuttingDown() // it would end before it had been acknowledged
	default:
	}
	if refusal := x.admit(); refusal != nil {
		return refusal
	}
	return x.serveOnce(p, stopping)
}

// serveOnce runs a call that lives and dies with its POST. The status depends on
// the outcome, so the headers wait for a first message, or until a keep-alive is due.
func (x *exchange) serveOnce(p post, stop <-chan struct{}) *jsonrpc.Refusal {
	defer func() {
		if !x.calls[0].settled.Load() {
			x.abort(errCancelled)
		}
	}()
	switch x.run(p.r, x.h.options.KeepAlive, stop) {
	case formNone:
		return nil
	case formJSON:
		if refusal := x.refusal(true); refusal != nil {
			return refusal
		}
		if p.accept.JSON {
			x.nameSession(p.w.Header())
			x.writeJSON(p)
			return nil
		}
	}
	return x.streamDirect(p, stop)
}
