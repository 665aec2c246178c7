// Package sse encodes Server-Sent Events as the WHATWG HTML standard defines
// them. Each function appends whole blocks, so a stream never stops inside one.
// A [Conn] writes them to an HTTP response, with keep-alives and deadlines.
package sse

import (
	"bytes"
	"strconv"
	"time"
)

// KeepAlive is an empty comment.
const KeepAlive = ":\n\n"

// Event is one event. ID and Type come from the server and hold no line end;
// Data may be anything.
type Event struct {
	ID    []byte // left out if empty
	Type  string // left out if empty
	Data  []byte
	Retry time.Duration // left out if zero
}

// Append appends the event. Every line of Data becomes a data field of its
// own, so no payload can add a field or end the event. SSE cannot carry a
// carriage return: a client reads CR and CRLF as LF.
func (e *Event) Append(dst []byte) []byte {
	dst = appendLines(e.appendHead(dst), "data: ", e.Data)
	if e.Retry > 0 {
		return AppendRetry(dst, e.Retry)
	}
	return append(dst, '\n')
}

// appendHead appends the fields that come before the data.
func (e *Event) appendHead(dst []byte) []byte {
	if len(e.ID) > 0 {
		dst = append(append(append(dst, "id: "...), e.ID...), '\n')
	}
	if e.Type != "" {
		dst = append(append(append(dst, "event: "...), e.Type...), '\n')
	}
	return dst
}

// AppendRetry appends a retry field and ends the block. Alone, it dispatches no event.
func AppendRetry(dst []byte, delay time.Duration) []byte {
	dst = strconv.AppendInt(append(dst, "retry: "...), max(delay.Milliseconds(), 1), 10)
	return append(dst, "\n\n"...)
}

// AppendComment appends text that clients ignore and people can read.
func AppendComment(dst []byte, text string) []byte {
	return append(appendLines(dst, ": ", []byte(text)), '\n')
}

func appendLines(dst []byte, prefix string, text []byte) []byte {
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	for {
		end := bytes.IndexByte(text, '\n')
		if end < 0 {
			return append(append(append(dst, prefix...), text...), '\n')
		}
		dst = append(append(dst, prefix...), text[:end+1]...)
		text = text[end+1:]
	}
}
