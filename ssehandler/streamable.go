package ssehandler

import (
	"errors"
	"fmt"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/ssehandler/internal/call"
	"github.com/mcpsse/mcpsse/ssehandler/internal/session"
	"github.com/mcpsse/mcpsse/ssehandler/internal/stream"
	"github.com/mcpsse/mcpsse/store"
)

var errNoFlushAsk = fmt.Errorf("the response writer cannot flush, so no request can reach the client: %w", errors.ErrUnsupported)

// streamable serves Streamable HTTP sessions (2025-03-26 to 2025-11-25), where
// initialize opens the session and each POST is answered on its own response.
type streamable struct {
	inbox
	negotiator
}

// initialize opens a session. The call removes it again if it fails.
func (g streamable) initialize(p *post) *jsonrpc.Refusal {
	if refusal := p.accept.Check(false); refusal != nil {
		return refusal
	}
	message := &p.body.Messages[0]
	revision, refusal := g.negotiate(message)
	if refusal != nil {
		return refusal
	}
	if refusal := g.sessions.CheckNew(recorded(message, revision)); refusal != nil {
		return refusal
	}
	s, refusal := g.sessions.Create(p.r, session.Streamable)
	if refusal != nil {
		return refusal
	}
	x, refusal := p.admit(g.runner, g.routeOf(p, call.Route{Lease: p.lease, Revision: revision, Session: s}))
	if refusal != nil {
		s.Discard()
		return refusal
	}
	return p.serveWhileConnected(x)
}

func (streamable) routeOf(p *post, route call.Route) call.Route {
	route.ResponsesOnly = !p.canStream()
	route.Resumable = p.canStream() && route.Session.Record().Framing().Priming
	if !p.flushes {
		route.CannotAsk = errNoFlushAsk
	}
	return route
}

// serve answers a POST in a session. Its calls go on if the client disconnects.
func (g streamable) serve(p *post, route call.Route) *jsonrpc.Refusal {
	if refusal := p.accept.Check(false); refusal != nil && p.body.HasRequest() {
		return refusal
	}
	if isInitialize(p.body.Messages[0]) {
		return session.RepeatedInitialize() // even while the first one still runs
	}
	x, refusal := g.receive(p, g.routeOf(p, route))
	if x == nil { // the POST is refused, or has had its 202
		return refusal
	}
	switch p.run(x, quickCall) {
	case formNone:
		return nil
	case formJSON:
		if refusal := p.refusalOf(x, false); refusal != nil {
			return refusal
		}
		// A cancelled call gets no response, which only a stream can express.
		if needsStream := p.canStream() && (!p.accept.JSON || x.AnyCancelled()); !needsStream {
			p.writeUnstreamed(x)
			return nil
		}
	}
	if err := g.streamResumable(p, x); err != nil {
		// The calls are running already. A stream that cannot be resumed is better than none.
		x.Session.HandleStoreError(err)
		p.streamDirect(x)
	}
	return nil
}

// streamResumable gives the exchange a stream in the store, and makes the POST its first reader.
func (streamable) streamResumable(p *post, x *call.Exchange) error {
	name := stream.NewName(x.IDs())
	writer, err := x.OpenStream(p.streams, name)
	if err != nil {
		return err
	}
	reader, err := stream.Claim(p.streams.Replica.Context(), p.streams, x.Session, name, store.Claim{})
	if err != nil {
		writer.Close()
		return err
	}
	x.StartStoring(writer)
	reader.Source = x
	reader.Serve(p.w, p.r, p.stopping)
	return nil
}
