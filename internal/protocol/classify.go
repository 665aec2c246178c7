package protocol

import (
	"net/http"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// Classify reports whether a POST stands alone, with no session. It refuses one
// whose revision is missing, contradictory or not among rs, and a request without an id.
func (rs Revisions) Classify(r *http.Request, body *jsonrpc.Body) (stateless bool, refusal *jsonrpc.Refusal) {
	return rs.classify(r, body, isStateless)
}

// ClassifySessionless is [Revisions.Classify] for a server that keeps no
// sessions: a session id, or the lack of one, changes nothing.
func (rs Revisions) ClassifySessionless(r *http.Request, body *jsonrpc.Body) (stateless bool, refusal *jsonrpc.Refusal) {
	return rs.classify(r, body, namesStatelessRevision)
}

func (rs Revisions) classify(r *http.Request, body *jsonrpc.Body, standsAlone func(*http.Request, string, *jsonrpc.Body) bool) (stateless bool, refusal *jsonrpc.Refusal) {
	message := &body.Messages[0]
	header, refusal := RevisionHeader(r.Header)
	if refusal == nil {
		refusal = checkRequestIDs(body)
	}
	switch {
	case refusal != nil:
	case standsAlone(r, header, body):
		stateless, refusal = true, rs.checkStateless(header, body)
	case message.Method != MethodInitialize: // initialize is negotiated from its body
		refusal = rs.CheckSessionHeader(header)
	}
	if refusal != nil {
		refusal.ID = body.RequestID()
	}
	return stateless, refusal
}

// CheckSessionHeader refuses a revision header, on a request in a session, that is not among rs.
func (rs Revisions) CheckSessionHeader(header string) *jsonrpc.Refusal {
	if _, ok := rs.Find(header); !ok && header != "" {
		return rs.Unsupported(header, nil)
	}
	return nil
}

func isStateless(r *http.Request, header string, body *jsonrpc.Body) bool {
	if revision, ok := Lookup(header); ok && !revision.Sessions {
		// Only an HTTP+SSE client names its session in the URL, and it would not read the answer to its probe here.
		return body.Batch || body.Messages[0].Method != MethodDiscover || !r.URL.Query().Has(QuerySession)
	}
	for i := range body.Messages {
		message := &body.Messages[i]
		if !message.HasRevision {
			continue
		}
		// A client in a session may repeat that session's revision in _meta. And an
		// HTTP+SSE client that probes with server/discover reads only its stream.
		id, _ := SessionID(r)
		revision, _ := Lookup(message.Revision)
		if id == "" || !revision.Sessions && (header != "" || message.Method != MethodDiscover) {
			return true
		}
	}
	return false
}

func namesStatelessRevision(_ *http.Request, header string, body *jsonrpc.Body) bool {
	for i := range body.Messages {
		if revision, _ := Lookup(body.Messages[i].Revision); body.Messages[i].HasRevision && !revision.Sessions {
			return true
		}
	}
	revision, ok := Lookup(header)
	return ok && !revision.Sessions
}

// checkStateless applies the rules of 2026-07-28 in the order that it gives them.
func (rs Revisions) checkStateless(header string, body *jsonrpc.Body) *jsonrpc.Refusal {
	message := &body.Messages[0]
	refuse := func(code int, format string, args ...any) *jsonrpc.Refusal {
		return jsonrpc.Refuse(http.StatusBadRequest, code, format, args...)
	}
	switch {
	case body.Batch:
		return refuse(jsonrpc.CodeInvalidRequest, "this protocol version has no batches: send one message a request")
	case message.IsResponse():
		return refuse(jsonrpc.CodeInvalidRequest, "this protocol version takes no responses: send a request or a notification")
	case message.IsRequest() && message.Revision == "":
		return refuse(jsonrpc.CodeInvalidParams, "params._meta needs the string %q", jsonrpc.MetaRevision)
	case message.IsRequest() && !message.HasCapabilities:
		return refuse(jsonrpc.CodeInvalidParams, "params._meta needs the object %q", jsonrpc.MetaCapabilities)
	case message.HasRevision && header != message.Revision:
		return refuse(jsonrpc.CodeHeaderMismatch, "header mismatch: MCP-Protocol-Version is %q, but params._meta says %q",
			jsonrpc.Clip(header), jsonrpc.Clip(message.Revision))
	}
	if revision, ok := rs.Find(header); !ok || revision.Sessions {
		return rs.Unsupported(header, nil)
	}
	return nil
}
