package sse

import (
	"bytes"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// Timeouts are those of a [Conn].
type Timeouts struct {
	// Hold, if set, is told of each large write for as long as it lasts.
	Hold      func(method string, bytes int) (release func())
	KeepAlive time.Duration // the silence after which a comment is sent
	Write     time.Duration // how long one write may stall
}

// Conn is an HTTP response that has become an event stream. It collects blocks
// until Flush. Only one goroutine at a time may use it.
type Conn struct {
	w         http.ResponseWriter
	method    string // that of the request
	http2     bool
	timeouts  Timeouts
	err       error     // of the first write that failed
	pending   *[]byte   // nil between flushes, so an idle stream holds no buffer
	lastWrite time.Time // zero until the first flush
}

// All streams share these header values, which saves each of them the memory.
var (
	contentType    = []string{"text/event-stream"}
	noCache        = []string{"no-cache, no-transform"}
	noBuffering    = []string{"no"}
	keepConnection = []string{"keep-alive"}
)

// NewConn sets the headers of a stream, which go out with the first flush. The caller must close it.
func NewConn(w http.ResponseWriter, r *http.Request, timeouts Timeouts) Conn {
	header := w.Header()
	header["Content-Type"] = contentType
	header["Cache-Control"] = noCache
	header["X-Accel-Buffering"] = noBuffering
	if r.ProtoMajor == 1 && r.ProtoMinor == 1 && !r.Close && header["Connection"] == nil {
		header["Connection"] = keepConnection
	}
	return Conn{w: w, method: r.Method, http2: r.ProtoMajor > 1, timeouts: timeouts}
}

func (c *Conn) buffer() *[]byte {
	if c.pending == nil {
		c.pending = GetBuffer()
	}
	return c.pending
}

// largeWrite is the size from which data is not copied into the buffer, and Hold is told of it.
const largeWrite = 64 << 10

// Event adds an event. One with a large line of data is written at once, and any error is that of the next Flush.
func (c *Conn) Event(event *Event) {
	buf := c.buffer()
	if len(event.Data) < largeWrite || event.Retry > 0 || bytes.IndexByte(event.Data, '\n') >= 0 || bytes.IndexByte(event.Data, '\r') >= 0 {
		*buf = event.Append(*buf)
		return
	}
	c.write(append(event.appendHead(*buf), "data: "...))
	c.write(event.Data)
	*buf = append((*buf)[:0], "\n\n"...)
}

func (c *Conn) write(data []byte) {
	if c.err != nil {
		return
	}
	if len(data) >= largeWrite && c.timeouts.Hold != nil {
		defer c.timeouts.Hold(c.method, len(data))()
	}
	c.err = WriteAll(c.w, data, c.timeouts.Write)
}

// Message adds an event of the type "message". The id may be nil.
func (c *Conn) Message(id, data []byte) { c.Event(&Event{ID: id, Type: "message", Data: data}) }

// Comment adds a comment.
func (c *Conn) Comment(text string) {
	buf := c.buffer()
	*buf = AppendComment(*buf, text)
}

// Retry adds the time that the client should wait before it reconnects.
func (c *Conn) Retry(delay time.Duration) {
	buf := c.buffer()
	*buf = AppendRetry(*buf, delay)
}

// UntilKeepAlive returns how soon Flush must be called again.
func (c *Conn) UntilKeepAlive(now time.Time) time.Duration {
	return c.timeouts.KeepAlive - now.Sub(c.lastWrite)
}

// Flush sends what was added. If nothing was, it sends a keep-alive when one is due.
// The first flush always sends a line: some proxies and clients hold the headers back until then.
func (c *Conn) Flush(now time.Time) error {
	switch {
	case c.pending != nil:
	case c.lastWrite.IsZero():
		c.Comment("open")
	case c.UntilKeepAlive(now) <= 0:
		*c.buffer() = append(*c.buffer(), KeepAlive...)
	default:
		return nil
	}
	c.write(*c.pending)
	PutBuffer(c.pending)
	c.pending, c.lastWrite = nil, now
	if c.err != nil {
		return c.err
	}
	control := http.NewResponseController(c.w)
	err := control.Flush()
	if c.http2 {
		_ = control.SetWriteDeadline(time.Time{}) // in HTTP/2 a deadline that passes resets even a silent stream
	}
	return err
}

// Close gives net/http time to write the end of the body, since the last deadline may be long past.
// After Hijack it writes that end itself.
func (c *Conn) Close() {
	SetWriteTimeout(c.w, c.timeouts.Write)
	if body, hijacked := c.w.(*chunkedBody); hijacked {
		body.end(c.err == nil)
	}
}

// SetWriteTimeout bounds the writes to w from now on, if w has deadlines.
func SetWriteTimeout(w http.ResponseWriter, timeout time.Duration) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout))
}

// writePiece is how much must get through within the write timeout.
const writePiece = 512 << 10

// WriteAll writes in pieces with a timeout each, so that a client which is slow
// but still reading can take a message of any size.
func WriteAll(w http.ResponseWriter, data []byte, timeout time.Duration) error {
	for len(data) > 0 {
		SetWriteTimeout(w, timeout)
		n, err := w.Write(data[:min(len(data), writePiece)])
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// CanFlush reports false for a writer in whose buffer events would sit. A
// wrapper's Flush is only as good as that of the writer inside it.
func CanFlush(w http.ResponseWriter) bool {
	switch innermost(w).(type) {
	case http.Flusher, interface{ FlushError() error }:
		return true
	}
	return false
}

// WhyNoFlush says what is wrong where [CanFlush] is false.
func WhyNoFlush(w http.ResponseWriter) string {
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

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// GetBuffer returns an empty buffer, which [PutBuffer] takes back.
func GetBuffer() *[]byte { return buffers.Get().(*[]byte) }

// PutBuffer keeps a buffer for reuse, unless a rare huge message has grown it.
func PutBuffer(buf *[]byte) {
	if cap(*buf) <= 2*writePiece {
		*buf = (*buf)[:0]
		buffers.Put(buf)
	}
}
