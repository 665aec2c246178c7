package ssehandler

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/sse"
)

// connection is an HTTP response that has become an event stream. Only the
// goroutine that serves the request uses it.
type connection struct {
	h           *Handler
	w           http.ResponseWriter
	r           *http.Request
	info        backend.StreamInfo
	pending     *[]byte   // nil between flushes, so an idle stream holds no buffer
	lastWrite   time.Time // zero until the first flush
	deadlineSet time.Time
}

// canFlush reports false for a writer in whose buffer events would sit. A
// wrapper's Flush is only as good as that of the writer inside it.
func canFlush(w http.ResponseWriter) bool {
	switch innermost(w).(type) {
	case http.Flusher, interface{ FlushError() error }:
		return true
	}
	return false
}

// cannotFlush says what is wrong where canFlush is false.
func cannotFlush(w http.ResponseWriter) string {
	return fmt.Sprintf("the response writer %T cannot flush; give it a Flush or an Unwrap method", innermost(w))
}

func innermost(w http.ResponseWriter) http.ResponseWriter {
	for {
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			return w
		}
		w = wrapper.Unwrap()
	}
}

// Header values that every stream shares.
var (
	contentTypeStream = []string{protocol.MediaStream}
	noCache           = []string{"no-cache, no-transform"}
	noBuffering       = []string{"no"}
	keepConnection    = []string{"keep-alive"}
)

// connect sets the headers of a stream, which go out with the first flush. The caller must close it.
func (h *Handler) connect(w http.ResponseWriter, r *http.Request, info backend.StreamInfo) connection {
	header := w.Header()
	header["Content-Type"] = contentTypeStream
	header["Cache-Control"] = noCache
	header["X-Accel-Buffering"] = noBuffering
	if r.ProtoMajor == 1 && r.ProtoMinor == 1 && !r.Close && header["Connection"] == nil {
		header["Connection"] = keepConnection
	}
	if info.SessionID != "" {
		header[protocol.HeaderSession] = []string{info.SessionID}
		header[protocol.HeaderRevision] = []string{cmp.Or(info.Revision, getFirstRevision)}
	}
	h.streamOpened(r.Context(), info)
	return connection{h: h, w: w, r: r, info: info}
}

func (c *connection) buffer() *[]byte {
	if c.pending == nil {
		c.pending = getBuffer()
	}
	return c.pending
}

func (c *connection) event(event *sse.Event) {
	buf := c.buffer()
	*buf = event.Append(*buf)
}

func (c *connection) message(id, data []byte) {
	c.event(&sse.Event{ID: id, Type: "message", Data: data})
}

// prime gives the client an id to resume from. It has no retry field, at which
// the official Java client's parser fails the stream.
func (c *connection) prime(id []byte) {
	c.event(&sse.Event{ID: id})
}

// mark is prime for any client of a call's stream.
func (c *connection) mark(id []byte, primes bool) {
	if primes {
		c.prime(id)
	} else {
		c.event(&sse.Event{ID: id, Type: "message", Data: placeholder})
	}
}

// placeholder stands in for a priming event where data may not be empty: it
// cancels a request that was never made, which every revision lets a client
// ignore. It goes out only where a resumed call's connection would end without
// an id. SDK clients remember one for a single connection, and TypeScript's take
// none from an event without data. Left with none, they ask for the listening
// stream in place of the call's, and two such GETs replace each other for ever.
var placeholder = cancelledNotification([]byte(`"none"`))

func (c *connection) comment(text string) {
	buf := c.buffer()
	*buf = sse.AppendComment(*buf, text)
}

func (c *connection) retry(delay time.Duration) {
	buf := c.buffer()
	*buf = sse.AppendRetry(*buf, delay)
}

func (c *connection) untilKeepAlive(now time.Time) time.Duration {
	return c.h.options.KeepAlive - now.Sub(c.lastWrite)
}

// flush sends what is pending. With nothing pending it sends a keep-alive if one
// is due, or a first line: some proxies and clients hold the headers back until then.
func (c *connection) flush(now time.Time) error {
	switch {
	case c.pending != nil:
	case c.lastWrite.IsZero():
		c.comment("open")
	case c.untilKeepAlive(now) <= 0:
		*c.buffer() = append(*c.buffer(), sse.KeepAlive...)
	default:
		return nil
	}
	err := c.write(*c.pending, now)
	putBuffer(c.pending)
	c.pending, c.lastWrite = nil, now
	if err != nil {
		return err
	}
	control := http.NewResponseController(c.w)
	if err = control.Flush(); errors.Is(err, http.ErrNotSupported) && canFlush(c.w) {
		// canFlush cannot see behind a wrapper that offers to flush, and it is too late to refuse.
		c.h.logger.ErrorContext(c.r.Context(), "mcpsse: a wrapped response writer cannot flush; give it a Flush or an Unwrap method")
	}
	if c.r.ProtoMajor > 1 {
		_ = control.SetWriteDeadline(time.Time{}) // in HTTP/2 a deadline that passes resets even a silent stream
	}
	return err
}

// write leaves a deadline that is still fresh as it is. Moving it is a good part
// of what a small event costs, and a stall is then found at most 1% sooner.
func (c *connection) write(data []byte, now time.Time) error {
	timeout := c.h.options.WriteTimeout
	if c.r.ProtoMajor == 1 && len(data) <= writePiece && now.Sub(c.deadlineSet) < timeout/100 {
		_, err := c.w.Write(data)
		return err
	}
	c.deadlineSet = now
	return writeAll(c.w, data, timeout)
}

func (c *connection) close() {
	// net/http has yet to write the end of the body, and the last deadline may be long past.
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(c.h.options.WriteTimeout))
	c.h.streamClosed(c.r.Context(), c.info)
}

// writePiece is how much must get through within the write timeout, so that a
// client which is slow but still reading can take a message of any size.
const writePiece = 512 << 10

func writeAll(w http.ResponseWriter, data []byte, timeout time.Duration) error {
	control := http.NewResponseController(w)
	for len(data) > 0 {
		_ = control.SetWriteDeadline(time.Now().Add(timeout)) // a writer without deadlines keeps its server's
		n, err := w.Write(data[:min(len(data), writePiece)])
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func getBuffer() *[]byte { return buffers.Get().(*[]byte) }

func putBuffer(buf *[]byte) {
	if cap(*buf) <= 2*writePiece { // a rare huge message must not pin its memory
		*buf = (*buf)[:0]
		buffers.Put(buf)
	}
}
