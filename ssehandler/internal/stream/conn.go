package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/sse"
	"github.com/mcpsse/mcpsse/ssehandler/internal/session"
)

// Conn is an event stream to an MCP client: an [sse.Conn] with the headers, the hooks and the special events of MCP.
type Conn struct {
	sse.Conn
	config   *Config
	ctx      context.Context // that of the request
	info     backend.StreamInfo
	parkable bool
	flushed  bool
}

// Connect makes a response an event stream. The caller must close it.
func Connect(config *Config, w http.ResponseWriter, r *http.Request, info backend.StreamInfo) Conn {
	if info.SessionID != "" {
		w.Header()[protocol.HeaderSession] = []string{info.SessionID}
		w.Header()[protocol.HeaderRevision] = []string{cmp.Or(info.Revision, session.HTTPSSERevision)}
	}
	parkable := config.ParkIdleStreams && info.Listening && canPark(w, r)
	if parkable {
		w.Header().Set("Connection", "close") // net/http takes no connection back, so the client must not use it again
	}
	config.Observer.StreamOpened(r.Context(), info)
	return Conn{Conn: sse.NewConn(w, r, config.Timeouts), config: config, ctx: r.Context(), info: info, parkable: parkable}
}

// Flush is [sse.Conn.Flush]. It also logs a wrapper that only seemed able to flush, which it is too late to refuse.
func (c *Conn) Flush(now time.Time) (err error) {
	if c.info.Listening && !c.flushed {
		err = c.flushHeaders(now)
	} else {
		err = c.Conn.Flush(now)
	}
	c.flushed = true
	if errors.Is(err, http.ErrNotSupported) {
		c.config.Observer.Logger.ErrorContext(c.ctx, "mcpsse: a wrapped response writer cannot flush; give it a Flush or an Unwrap method")
	}
	return err
}

// flushHeaders does the first flush on a worker. net/http needs much stack to write
// headers, which would double that of the request's goroutine, to 16 KiB, for as long as the stream lasts.
func (c *Conn) flushHeaders(now time.Time) (err error) {
	var panicked any
	c.config.Replica.Workers.RunIsolated(func() {
		defer func() { panicked = recover() }()
		err = c.Conn.Flush(now)
	})
	if panicked != nil {
		panic(panicked) // it is for net/http, or for a middleware that recovers
	}
	return err
}

// Close ends the stream's use of the response.
func (c *Conn) Close() {
	c.Conn.Close()
	c.config.Observer.StreamClosed(c.ctx, c.info)
}

// placeholder stands in for a priming event where data may not be empty. It
// cancels a request that was never made, which every revision lets a client ignore.
var placeholder = cancelledNotification([]byte(`"none"`))

// WriteResumeID gives the client an id to resume from, in an event that means nothing else.
//
// SDK clients remember an id for one connection only, and TypeScript's take none from
// an event without a data field. Without one they ask for the listening stream in
// place of the call's, and two such GETs then replace each other for ever.
func (c *Conn) WriteResumeID(id []byte, framing session.Framing) {
	if framing.Priming {
		c.Event(&sse.Event{ID: id}) // with no retry field, at which the official Java client's parser fails
	} else {
		c.Message(id, placeholder)
	}
}

// WriteRetry tells the client when to reconnect. It is the last thing on a connection whose stream goes on.
func (c *Conn) WriteRetry(retry time.Duration, framing session.Framing) {
	if framing.CloseEvent {
		c.Event(&sse.Event{Type: "close", Data: []byte(`{"status":"closed"}`), Retry: retry})
	} else {
		c.Retry(retry)
	}
}

// ReportLostStream tells a client that has been kept waiting for a stream that it is gone.
func (c *Conn) ReportLostStream() {
	c.reportLoss(1, " or more: their stream is no longer stored", session.Framing{})
}

// reportLoss tells the client and the operator. The cause completes the text "lost N events".
func (c *Conn) reportLoss(count int, cause string, framing session.Framing) {
	c.Comment(fmt.Sprintf("lost %d events%s", count, cause))
	if framing.LostEvent {
		c.Event(&sse.Event{Type: "lost", Data: fmt.Appendf(nil, `{"count":%d}`, count)})
	}
	c.config.Observer.EventsLost(c.ctx, c.info, count)
}

func cancelledNotification(id []byte) []byte {
	message, _ := jsonrpc.Request(nil, protocol.MethodCancelled, jsonrpc.WithMember(nil, "requestId", id)) // id is valid JSON
	return message
}
