package ssehandler

import (
	"bytes"
	"net/http"
	"strconv"
	"time"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// This file has the two responses that never touch the store.

var contentTypeJSON = []string{protocol.MediaJSON}

// smallResult is about the most for which net/http works out Content-Length itself.
const smallResult = 1 << 10

// writeJSON answers a POST whose calls are settled.
func (x *exchange) writeJSON(p post) {
	buf := getBuffer()
	defer putBuffer(buf)
	var rest []byte // a large result goes out from where it lies
	switch c := &x.calls[0]; {
	case p.body.Batch:
		var responses [][]byte
		for i := range x.calls {
			responses = append(responses, x.calls[i].response())
		}
		*buf = append(append(append(*buf, '['), bytes.Join(responses, []byte(","))...), ']')
	case c.outcome.failure != nil:
		*buf = append(*buf, c.response()...)
	case len(c.outcome.result) <= smallResult:
		*buf = append(append(jsonrpc.AppendResultHead(*buf, c.ID), c.outcome.result...), '}')
	default:
		*buf, rest = jsonrpc.AppendResultHead(*buf, c.ID), c.outcome.result
		p.w.Header().Set("Content-Length", strconv.Itoa(len(*buf)+len(rest)+1))
	}
	p.w.Header()["Content-Type"] = contentTypeJSON
	if rest == nil && len(*buf) <= 2*smallResult {
		_, _ = p.w.Write(*buf) // a socket takes this much without waiting for its reader
		return
	}
	timeout := x.h.options.WriteTimeout
	if writeAll(p.w, *buf, timeout) == nil && rest != nil && writeAll(p.w, rest, timeout) == nil {
		_, _ = p.w.Write([]byte("}")) // nothing is left to do about a failure
	}
}

// refusal returns the settled call's failure as an HTTP error, or nil if 200 is
// right. Only calls outside an established session have a status by their code.
func (x *exchange) refusal(byCode bool) *jsonrpc.Refusal {
	failure := x.calls[0].outcome.failure
	if failure == nil || len(x.calls) > 1 {
		return nil
	}
	refusal := *failure
	refusal.ID = x.calls[0].ID
	if refusal.Status == http.StatusNotFound {
		refusal.ID = nil // see protocol.SessionNotFound
	}
	if refusal.Status == 0 && byCode {
		switch refusal.Code {
		case jsonrpc.CodeMethodNotFound:
			refusal.Status = http.StatusNotFound
		case jsonrpc.CodeInvalidRequest, jsonrpc.CodeInvalidParams, jsonrpc.CodeHeaderMismatch,
			jsonrpc.CodeMissingCapability, jsonrpc.CodeUnsupportedRevision:
			refusal.Status = http.StatusBadRequest
		}
	}
	if refusal.Status == 0 {
		return nil
	}
	return &refusal
}

// streamDirect writes the outbox to the POST as events without ids, which cannot be resumed.
func (x *exchange) streamDirect(p post, stop <-chan struct{}) *jsonrpc.Refusal {
	defer x.abandon()
	conn := x.h.connect(p.w, p.r, x.streamInfo())
	defer conn.close()
	x.connected.Store(true)
	defer x.connected.Store(false)

	keepAlive := time.NewTimer(x.h.options.KeepAlive)
	defer keepAlive.Stop()
	for taken := (parcel{}); ; {
		taken = x.out.take(taken)
		if taken.last {
			taken.messages = append(taken.messages, x.responses()...)
		}
		for _, message := range taken.messages {
			conn.message(nil, message)
		}
		if conn.flush(time.Now()) != nil || taken.last {
			return nil
		}
		keepAlive.Reset(conn.untilKeepAlive(time.Now()))
		select {
		case <-x.out.ready():
		case <-keepAlive.C:
		case <-stop:
			stop = nil
			x.h.subscriptions.end(&x.calls[0], outcome{})
		case <-p.r.Context().Done():
			return nil
		}
	}
}
