package ssehandler

import (
	"context"
	"slices"
	"time"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// cancellation is a notifications/cancelled kept in the session's record, where
// the replica that runs the call will see it. It applies to the calls that began
// under an earlier version of the record, so a client may use the id again.
type cancellation struct {
	ID      string `json:"id"` // a digest, so that its size is not the client's choice
	Version uint64 `json:"version"`
	At      int64  `json:"at"` // unix seconds
}

// A cancellation is of use until every replica has looked again, with room for an outage.
const (
	cancellationLife = time.Minute
	maxCancellations = 256
)

// idDigest is the same for all spellings of an id, and "" for a value that is no id.
func idDigest(id []byte) string {
	if text, ok := jsonrpc.String(id); ok {
		return protocol.Digest("s" + text)
	}
	if digits, ok := jsonrpc.Integer(id); ok {
		return protocol.Digest("n" + digits)
	}
	return ""
}

// cancel ends the running calls that a notifications/cancelled names, on any replica.
func (s *session) cancel(ctx context.Context, params []byte) error {
	digest, now := idDigest(jsonrpc.Member(params, "requestId")), time.Now()
	if digest == "" {
		return nil
	}
	s.cancelCalls(func(c *call) bool { return idDigest(c.ID) == digest }) // at once, even if the store is slow
	return s.update(ctx, func(rec *record) bool {
		kept := slices.DeleteFunc(slices.Clone(rec.Cancelled), func(old cancellation) bool {
			return now.Sub(time.Unix(old.At, 0)) > cancellationLife
		})
		kept = append(kept, cancellation{ID: digest, Version: rec.version + 1, At: now.Unix()})
		rec.Cancelled = kept[max(len(kept)-maxCancellations, 0):]
		return true
	})
}

func (s *session) applyCancellations(rec *record) {
	if len(rec.Cancelled) == 0 {
		return
	}
	s.cancelCalls(func(c *call) bool {
		digest := idDigest(c.ID)
		return slices.ContainsFunc(rec.Cancelled, func(other cancellation) bool {
			return other.Version > c.exchange.version && other.ID == digest
		})
	})
}

func (s *session) cancelCalls(match func(*call) bool) {
	s.mu.Lock()
	calls := slices.Clone(s.calls)
	s.mu.Unlock()
	for _, c := range calls {
		if c.Method != protocol.MethodInitialize && match(c) { // MCP forbids cancelling initialize
			c.abort(errCancelled)
		}
	}
}

func cancelledNotification(id []byte) []byte {
	message, _ := jsonrpc.Request(nil, protocol.MethodCancelled, jsonrpc.WithMember(nil, "requestId", id)) // id has been parsed
	return message
}
