package ssehandler

import (
	"context"
	"net/http"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/pending"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/wrapping"
)

// serveStateless serves revision 2026-07-28: no session, no event ids and no
// store, and a client cancels its call by disconnecting.
func (h *Handler) serveStateless(p post, stopping <-chan struct{}) *jsonrpc.Refusal {
	message := &p.body.Messages[0]
	if !message.IsRequest() {
		revision, _ := protocol.RevisionHeader(p.r.Header) // Classify has checked it
		refusal := h.notifyStateless(newRequest(p.r, message, revision, nil, noClient{}), h.invoke)
		if refusal == nil {
			p.w.WriteHeader(http.StatusAccepted)
		}
		return refusal
	}
	x := newExchange(h, nil, p, message.Revision)
	if refusal := p.accept.Check(x.isSubscription()); refusal != nil {
		return refusal
	}
	if x.isSubscription() && !p.flushes {
		return jsonrpc.Refuse(http.StatusInternalServerError, jsonrpc.CodeInternal, "a subscription needs a stream, but %s", cannotFlush(p.w))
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

// notifyStateless hands the backend a notification that has no stored session, and waits for that.
func (h *Handler) notifyStateless(req backend.Request, invoke func(context.Context, *backend.Request) outcome) *jsonrpc.Refusal {
	if h.ctx.Err() != nil {
		return shuttingDown()
	}
	ctx, release := pending.Track(req.HTTP.Context(), func() { h.load.notifying.Add(-1) })
	defer release()
	if limit := h.options.MaxStatelessCalls; int(h.load.notifying.Add(1)) > limit {
		return unavailable("the server is handling its most notifications, %d (MaxStatelessCalls): try again", limit)
	}
	ctx, cancel := context.WithCancel(wrapping.WithBase(ctx, &req))
	defer cancel()
	lent := req
	apart(func() { invoke(ctx, &lent) })
	return nil
}

// serveOnce runs a call that lives and dies with its POST. The status depends on
// the outcome, so the headers wait for a first message, or for headerDelay.
func (x *exchange) serveOnce(p post, stop <-chan struct{}) *jsonrpc.Refusal {
	defer func() {
		if x.unsettled.Load() > 0 {
			x.abort(errCancelled)
		}
	}()
	switch x.run(p.r, min(x.h.options.KeepAlive, headerDelay), stop) {
	case formNone:
		return nil
	case formJSON:
		if refusal := x.refusal(!x.oneCall); refusal != nil {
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
