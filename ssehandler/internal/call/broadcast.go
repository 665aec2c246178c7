package call

import (
	"slices"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/ssehandler/internal/session"
	"github.com/mcpsse/mcpsse/store"
)

// Broadcast is a notification for many clients, with the members that decide who gets it.
type Broadcast struct {
	method     string
	params     []byte
	uri, level string
}

// ParseBroadcast reads an encoded notification.
func ParseBroadcast(message []byte) *Broadcast {
	params := jsonrpc.Member(message, "params")
	return &Broadcast{
		method: jsonrpc.StringMember(message, "method"), params: params,
		uri: jsonrpc.StringMember(params, "uri"), level: jsonrpc.StringMember(params, "level"),
	}
}

// logLevels are in rising order of severity.
var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// IsFor reports whether a session should get the notification, by its subscriptions and its log level.
func (b *Broadcast) IsFor(stored store.Session) bool {
	if b.method != protocol.MethodResourceUpdated && b.method != protocol.MethodLog {
		return true
	}
	rec, err := session.Decode(stored)
	if err != nil {
		return false
	}
	if b.method == protocol.MethodLog {
		return slices.Index(logLevels, b.level) >= slices.Index(logLevels, rec.LogLevel)
	}
	return b.updatesAny(rec.Subscriptions)
}

func (b *Broadcast) updatesAny(subscriptions []string) bool {
	return slices.ContainsFunc(subscriptions, func(uri string) bool { return protocol.Covers(uri, b.uri) })
}
