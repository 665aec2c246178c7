package sse

import (
	"net"
	"net/http"
	"strconv"
)

// CanHijack reports whether the response to r may later be taken from net/http.
func CanHijack(w http.ResponseWriter, r *http.Request) bool {
	_, ok := innermost(w).(http.Hijacker)
	return ok && r.ProtoMajor == 1 && r.ProtoMinor == 1
}

// Hijack takes the connection from net/http, after a Flush and where [CanHijack] holds.
// The Conn goes on as before, and its Close also closes the connection. The caller
// may read from that. Hijack returns nil if the response has to stay as it is.
func (c *Conn) Hijack() net.Conn {
	// With one of these the body is not plain text in chunks, so it cannot be continued here.
	for _, name := range [...]string{"Content-Encoding", "Content-Length", "Transfer-Encoding", "Trailer"} {
		if c.w.Header()[name] != nil {
			return nil
		}
	}
	socket, _, err := http.NewResponseController(c.w).Hijack()
	if err != nil {
		return nil
	}
	c.w = &chunkedBody{socket}
	return socket
}

// chunkedBody continues a response whose headers have been sent. It has no buffer.
type chunkedBody struct{ net.Conn }

func (*chunkedBody) Header() http.Header { return http.Header{} }
func (*chunkedBody) WriteHeader(int)     {}
func (*chunkedBody) Flush()              {}

// Write sends one chunk in one write. The empty chunk ends the body.
func (b *chunkedBody) Write(data []byte) (int, error) {
	chunk := GetBuffer()
	defer PutBuffer(chunk)
	*chunk = append(strconv.AppendInt(*chunk, int64(len(data)), 16), "\r\n"...)
	*chunk = append(append(*chunk, data...), "\r\n"...)
	if _, err := b.Conn.Write(*chunk); err != nil {
		return 0, err
	}
	return len(data), nil
}

// end closes the connection. A body that is not whole gets no end, so that the client notices.
func (b *chunkedBody) end(whole bool) {
	if whole {
		_, _ = b.Write(nil) // the connection ends either way
	}
	_ = b.Close()
}
