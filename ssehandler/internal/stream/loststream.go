package stream

import (
	"bytes"
	"encoding/base32"
	"encoding/json"
	"time"

	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/ssehandler/internal/session"
	"github.com/mcpsse/mcpsse/store"
)

// The name of a call's stream holds the ids of its requests. A client brings the name back in
// Last-Event-ID, so any replica can answer them when nothing else is left of the call.

const (
	// randomBytes is the size of the part that makes a name unique.
	randomBytes = 8
	// maxNamedBytes is the size of the ids that fit in the 64 characters of a name.
	maxNamedBytes = 30
	// LostSeq numbers the last event of a stream that the store has lost. No stored event gets that far.
	LostSeq = 1<<53 - 1
)

var nameEncoding = base32.NewEncoding("0123456789abcdefghijklmnopqrstuv").WithPadding(base32.NoPadding)

// NewName returns a name for the stream of the requests with those ids. It leaves them out if they do not fit.
func NewName(ids [][]byte) string {
	name := protocol.Random(randomBytes)
	if note := leaseNote(ids); len(note) <= maxNamedBytes {
		name += nameEncoding.EncodeToString(note)
	}
	return name
}

// RequestIDs returns the ids that a name holds. The name is the client's, so it may hold anything.
func RequestIDs(name string) [][]byte {
	note, err := nameEncoding.DecodeString(name[min(2*randomBytes, len(name)):])
	if err != nil {
		return nil
	}
	ids := bytes.Split(note, []byte("\n"))
	for _, id := range ids {
		if !json.Valid(id) || !bytes.ContainsAny(id[:1], `"-0123456789`) || bytes.ContainsRune(id, '\r') {
			return nil
		}
	}
	return ids
}

// FailLostCalls ends a stream that the store has lost with an error for each of the requests that
// its name holds. It leaves out the errors up to the event after which the client has resumed.
func (c *Conn) FailLostCalls(after store.EventID) {
	c.reportLoss(1, " or more: the store has restarted or failed over", session.Framing{})
	ids := RequestIDs(after.Stream.Name)
	for i, id := range ids {
		if event := (store.EventID{Stream: after.Stream, Seq: LostSeq - uint64(len(ids)-1-i)}); event.Seq > after.Seq {
			c.Message([]byte(event.String()), errCallLost.Response(id))
		}
	}
	_ = c.Flush(time.Now()) // the connection ends either way
}
