package adapter

import (
	"encoding/json"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// IsChange reports whether a server sends this notification to all its sessions. If every replica
// makes the same change, a client must still get it only once, so it goes through NotifyOnce.
func IsChange(method string) bool {
	switch method {
	case protocol.MethodToolsChanged, protocol.MethodPromptsChanged, protocol.MethodResourcesChanged, protocol.MethodResourceUpdated:
		return true
	}
	return false
}

// SubscriptionID returns the id of the subscriptions/listen request that params or a result belong to, or nil.
func SubscriptionID(object json.RawMessage) json.RawMessage {
	return jsonrpc.Member(jsonrpc.Member(object, "_meta"), protocol.MetaSubscription)
}

// WithSubscriptionID returns params or a result that name their subscription by id, the client's
// own, in place of the id that the server knows. An object that names none is returned as it is.
func WithSubscriptionID(object, id json.RawMessage) json.RawMessage {
	if SubscriptionID(object) == nil {
		return object
	}
	return jsonrpc.WithMember(object, "_meta", jsonrpc.WithMember(jsonrpc.Member(object, "_meta"), protocol.MetaSubscription, id))
}
