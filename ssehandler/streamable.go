package ssehandler

import (
	"net/http"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/store"
)

// serveInitialize opens a Streamable HTTP session. The call removes it again if it fails.
func (h *Handler) serveInitialize(p post) *jsonrpc.Refusal {
	x := newExchange(h, nil, p, "")
	if refusal := x.prepare(p, &record{Listener: h.replica}); refusal != nil {
		return refusal
	}
	s, refusal := h.createSession(p.r, false)
	if refusal != nil {
		return refusal
	}
	x.session, x.calls[0].Session = s, s
	if refusal := x.admit(); refusal != nil {
		h.discard(s.id)
		return refusal
	}
	return x.serveOnce(p, nil)
}

// nameSession tells the client of the session that its initialize has opened, if it has.
func (x *exchange) nameSession(header http.Header) {
	if s := x.session; s != nil && x.calls[0].outcome.failure == nil {
		header.Set(protocol.HeaderSession, s.id)
		header.Set(protocol.HeaderRevision, s.record.Load().Revision)
	}
}

// serveStreamable answers the requests of a POST in a Streamable HTTP session.
// They go on if the client disconnects.
func (x *exchange) serveStreamable(p post, stopping <-chan struct{}) *jsonrpc.Refusal {
	if refusal := x.admit(); refusal != nil {
		return refusal
	}
	switch x.run(p.r, quickCall, nil) {
	case formNone:
		return nil
	case formJSON:
		if refusal := x.refusal(false); refusal != nil {
			return refusal
		}
		if p.accept.JSON && (x.jsonOnly || !x.anyCancelled()) {
			x.writeJSON(p)
			return nil
		}
		if !p.flushes {
			return x.streamDirect(p, nil)
		}
	}
	return x.streamResumable(p, stopping)
}

func (x *exchange) anyCancelled() bool {
	for i := range x.calls {
		if x.calls[i].outcome.failure == errCancelled {
			return true
		}
	}
	return false
}

// streamResumable gives the exchange a stream in the store, and makes the POST its first holder.
func (x *exchange) streamResumable(p post, stopping <-chan struct{}) *jsonrpc.Refusal {
	s := x.session
	relay := newRelay(x, protocol.Random(8))
	_, err := relay.open(x.h.ctx)
	if err == nil {
		f := newFollower(s, relay.stream.Name)
		defer s.unwatch(f.waiter)
		if err = f.claim(x.h.ctx, store.Claim{}); err == nil {
			relay.start()
			f.exchange = x
			f.serve(p.w, p.r, stopping)
			return nil
		}
	}
	// The calls are running already. A stream that cannot be resumed is better than none.
	s.noteFailure(err)
	return x.streamDirect(p, nil)
}
