package ssehandler

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/ssehandler/internal/call"
)

// assumedRevision is that of a request which has neither a session nor a header to name one.
const assumedRevision = "2025-03-26"

var errSessionlessAsk = fmt.Errorf("a server without sessions (Sessionless) cannot make requests to the client: %w", errors.ErrUnsupported)

// sessionless serves the revisions that have sessions, without storing any.
type sessionless struct {
	runner *call.Runner
	negotiator
}

func (g sessionless) serve(p *post) *jsonrpc.Refusal {
	revision, refusal := g.revisionOf(p)
	if refusal != nil {
		return refusal
	}
	route := call.Route{Lease: p.lease, Revision: revision, OneCall: true, ResponsesOnly: !p.canStream(), CannotAsk: errSessionlessAsk}
	if !p.body.HasRequest() {
		return p.notifyAll(g.runner, route)
	}
	if refusal := p.accept.Check(false); refusal != nil {
		return refusal
	}
	if refusal := p.notifyAll(g.runner, route); refusal != nil {
		return refusal
	}
	x, refusal := p.admit(g.runner, route)
	if refusal != nil {
		return refusal
	}
	return p.serveWhileConnected(x)
}

func (g sessionless) revisionOf(p *post) (string, *jsonrpc.Refusal) {
	if first := &p.body.Messages[0]; isInitialize(*first) {
		return g.negotiate(first)
	}
	name, _ := protocol.RevisionHeader(p.r.Header) // Classify has checked it
	name = cmp.Or(name, assumedRevision)
	revision, served := g.revisions.Find(name)
	if !served {
		return "", g.revisions.Unsupported(name, nil)
	}
	return name, checkBatch(p.body, revision)
}
