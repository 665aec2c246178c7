package ssehandler

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/store"
)

// recordFormat is the version of the stored form below. Every later release must read it.
const recordFormat = 1

// record is what a session keeps across replicas, stored as JSON in
// store.Session.Data. Once others can see a record it is never changed, only copied.
type record struct {
	Format   int   `json:"v"`
	Created  int64 `json:"created"` // unix milliseconds
	GetFirst bool  `json:"getFirst,omitempty"`
	// Listener is the replica that holds the listening stream, or held it last.
	Listener      string          `json:"listener"`
	Revision      string          `json:"revision,omitempty"` // empty until initialize has succeeded
	Params        json.RawMessage `json:"initialize,omitempty"`
	Initialized   bool            `json:"initialized,omitempty"`
	LogLevel      string          `json:"logLevel,omitempty"`
	Subscriptions []string        `json:"subscriptions,omitempty"` // sorted
	Cancelled     []cancellation  `json:"cancelled,omitempty"`

	version uint64 // that of the store.Session
}

func decodeRecord(stored store.Session) (*record, error) {
	rec := &record{}
	err := json.Unmarshal(stored.Data, rec)
	if rec.Format != recordFormat && (rec.Format != 0 || err == nil) {
		return nil, fmt.Errorf("%w: a session record has format version %d, and this release reads version %d", protocol.ErrFormat, rec.Format, recordFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("a session record is damaged: %w", err)
	}
	rec.storedAs(stored)
	return rec, nil
}

// storedAs ties the record to its stored form, whose copy of the params it then shares.
func (rec *record) storedAs(stored store.Session) {
	if rec.version = stored.Version; rec.Params != nil {
		rec.Params = jsonrpc.Member(stored.Data, "initialize")
	}
}

func (rec *record) encode() []byte {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false) // or a client's "<" would count six times against the limit
	_ = encoder.Encode(rec)      // Params has been parsed, and the rest is plain values
	return bytes.TrimSpace(buf.Bytes())
}

// hasInitialized reports whether initialize has succeeded.
func (rec *record) hasInitialized() bool { return rec.Revision != "" }

// revision is the one in force, which before initialize is that of HTTP+SSE.
func (rec *record) revision() protocol.Revision {
	name := rec.Revision
	if name == "" {
		name = getFirstRevision
	}
	revision, _ := protocol.Lookup(name)
	return revision
}

// primes reports whether each connection to the session's streams gets a priming event.
func (rec *record) primes() bool { return !rec.GetFirst && rec.revision().Priming }

func (rec *record) info(id string) backend.SessionInfo {
	return backend.SessionInfo{ID: id, Revision: rec.Revision, Created: time.UnixMilli(rec.Created)}
}

func (rec *record) sameState(other *record) bool {
	return rec.Revision == other.Revision && rec.Initialized == other.Initialized &&
		rec.LogLevel == other.LogLevel && slices.Equal(rec.Subscriptions, other.Subscriptions)
}

// isRecorded reports whether a request of that method changes the record once it is accepted.
func isRecorded(method string) bool {
	switch method {
	case protocol.MethodInitialize, protocol.MethodSetLevel, protocol.MethodSubscribe, protocol.MethodUnsubscribe:
		return true
	}
	return false
}

// apply notes an accepted request. Applying it twice is harmless.
func (rec *record) apply(req *backend.Request) {
	at, subscribed := slices.BinarySearch(rec.Subscriptions, req.Name)
	switch {
	case req.Method == protocol.MethodInitialize:
		rec.Revision, rec.Params = req.Revision, req.Params
	case req.Method == protocol.MethodSetLevel:
		rec.LogLevel = jsonrpc.StringMember(req.Params, "level")
	case req.Method == protocol.MethodSubscribe && !subscribed:
		rec.Subscriptions = slices.Insert(slices.Clone(rec.Subscriptions), at, req.Name)
	case req.Method == protocol.MethodUnsubscribe && subscribed:
		rec.Subscriptions = slices.Delete(slices.Clone(rec.Subscriptions), at, at+1)
	}
}

// check refuses a second initialize, and a request that would grow the record past
// limit. Cancellations do not count: they have a bound of their own, and must not fail.
func (rec *record) check(req *backend.Request, limit int) *jsonrpc.Refusal {
	if req.Method == protocol.MethodInitialize && rec.hasInitialized() {
		return repeatedInitialize()
	}
	next := *rec
	next.apply(req)
	if next.sizeAtMost() <= limit || next.size() <= max(limit, rec.size()) {
		return nil
	}
	return jsonrpc.Refuse(http.StatusRequestEntityTooLarge, jsonrpc.CodeInvalidRequest,
		"%s would make the session's record larger than %d bytes (MaxRecordBytes)", req.Method, limit)
}

func (rec *record) size() int {
	counted := *rec
	counted.Cancelled = nil
	return len(counted.encode())
}

// sizeAtMost spares nearly every check the encoding.
func (rec *record) sizeAtMost() int {
	const fixed, longestEscape = 256, len(`\u0000`)
	size := fixed + len(rec.Params) + longestEscape*len(rec.LogLevel)
	for _, uri := range rec.Subscriptions {
		size += longestEscape * (len(uri) + 1)
	}
	return size
}

func repeatedInitialize() *jsonrpc.Refusal {
	return badRequest("the session has initialized already: send initialize without a session id for a new one")
}
