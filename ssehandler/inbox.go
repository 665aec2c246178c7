package ssehandler

import (
	"context"
	"net/http"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/ssehandler/internal/call"
	"github.com/mcpsse/mcpsse/ssehandler/internal/session"
	"github.com/mcpsse/mcpsse/ssehandler/internal/stream"
)

// inbox takes the messages of a POST in a stored session, for both generations that have one.
type inbox struct {
	sessions *session.Registry
	runner   *call.Runner
}

// receive deals with the responses and notifications, in order, and admits the
// requests. It returns neither result if there are none, and has then answered 202.
func (in inbox) receive(p *post, route call.Route) (*call.Exchange, *jsonrpc.Refusal) {
	messages := p.body.Messages
	for i := range messages { // before the backend sees any of them
		if session.IsRecorded(messages[i].Method) {
			if refusal := route.Session.Check(recorded(&messages[i], route.Revision)); refusal != nil {
				return nil, refusal
			}
		}
	}
	for i := range messages {
		if message := &messages[i]; !message.IsRequest() {
			if refusal := in.take(p.r, message, route); refusal != nil {
				return nil, refusal
			}
		}
	}
	if !p.body.HasRequest() {
		p.w.WriteHeader(http.StatusAccepted)
		return nil, nil
	}
	return p.admit(in.runner, route)
}

// recorded returns the part of a request that a session's record keeps.
func recorded(message *jsonrpc.Message, revision string) *backend.Request {
	return &backend.Request{Method: message.Method, Params: message.Params, Name: message.Name, Revision: revision}
}

// take deals with one response or notification.
func (in inbox) take(r *http.Request, message *jsonrpc.Message, route call.Route) *jsonrpc.Refusal {
	// A client that hangs up right after its POST has still sent the message.
	ctx, s := context.WithoutCancel(r.Context()), route.Session
	if message.IsResponse() {
		return in.refusal(stream.PeerOf(s).TakeAnswer(ctx, message))
	}
	if message.Method == protocol.MethodCancelled {
		// This comes first, or a backend that acts on it could get a response out for the cancelled call.
		if err := s.Cancel(ctx, message.Params); err != nil {
			return in.refusal(err)
		}
	}
	if refusal := in.runner.Notify(r, message, route); refusal != nil || message.Method != protocol.MethodInitialized {
		return refusal
	}
	return in.refusal(s.MarkInitialized(ctx))
}

func (in inbox) refusal(err error) *jsonrpc.Refusal {
	if err == nil {
		return nil
	}
	return in.sessions.StoreRefusal(err)
}
