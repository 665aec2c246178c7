package ssehandler

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/sse"
	"github.com/mcpsse/mcpsse/ssehandler/internal/call"
	"github.com/mcpsse/mcpsse/ssehandler/internal/lifecycle"
)

var errStatelessAsk = fmt.Errorf("protocol version 2026-07-28 has no requests to the client: %w", errors.ErrUnsupported)

// stateless serves revision 2026-07-28: no session, no event ids and no store,
// and a client cancels its call by disconnecting.
type stateless struct{ runner *call.Runner }

func (g stateless) serve(p *post) *jsonrpc.Refusal {
	message := &p.body.Messages[0]
	route := call.Route{Lease: p.lease, Revision: message.Revision, ResponsesOnly: !p.canStream(), CannotAsk: errStatelessAsk}
	if !message.IsRequest() {
		route.Revision, _ = protocol.RevisionHeader(p.r.Header) // Classify has checked it
		return p.notifyAll(g.runner, route)
	}
	subscription := message.Method == protocol.MethodListen
	if refusal := p.accept.Check(subscription); refusal != nil {
		return refusal
	}
	if subscription && !p.flushes {
		return jsonrpc.Refuse(http.StatusInternalServerError, jsonrpc.CodeInternal, "a subscription needs a stream, but %s", sse.WhyNoFlush(p.w))
	}
	if subscription && lifecycle.IsClosed(p.stopping) {
		return lifecycle.ShuttingDown() // it would end before it had been acknowledged
	}
	x, refusal := p.admit(g.runner, route)
	if refusal != nil {
		return refusal
	}
	return p.serveWhileConnected(x)
}
