package ssehandler

import (
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// negotiator chooses the revision that an initialize request proposes to the backend.
type negotiator struct {
	revisions protocol.Revisions
	narrowed  bool // an option has chosen among the backend's revisions
}

// negotiate returns the revision. It may change the params of the message, which the core and the backend then read.
func (n negotiator) negotiate(message *jsonrpc.Message) (string, *jsonrpc.Refusal) {
	requested := jsonrpc.StringMember(message.Params, "protocolVersion")
	revision, ok := n.revisions.Negotiate(requested)
	if !ok {
		return "", n.revisions.Unsupported(requested, nil)
	}
	if n.narrowed && requested != "" && requested != revision.Name {
		// An SDK negotiates from the params, and does not know of the option.
		message.Params = jsonrpc.WithMember(message.Params, "protocolVersion", jsonrpc.AppendString(nil, revision.Name))
	}
	return revision.Name, nil
}
