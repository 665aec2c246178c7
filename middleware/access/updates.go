package access

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"strings"
)

// updateFilter drops the updates of hidden resources from an event stream. It stands
// on the connection because broadcasts and replays pass no wrapper.
type updateFilter struct {
	http.ResponseWriter
	ctx   context.Context
	rules *rules

	event     []byte // the part of an event that has been written so far
	lineStart int    // where its last line begins
}

func (f *updateFilter) Write(p []byte) (int, error) {
	if !strings.HasPrefix(f.Header().Get("Content-Type"), "text/event-stream") {
		return f.ResponseWriter.Write(p)
	}
	for line := range bytes.Lines(p) {
		if f.event = append(f.event, line...); line[len(line)-1] != '\n' {
			break
		}
		if len(bytes.TrimRight(f.event[f.lineStart:], "\r\n")) > 0 {
			f.lineStart = len(f.event)
			continue
		}
		event := f.event
		if f.event, f.lineStart = nil, 0; f.isHidden(event) {
			continue
		}
		if _, err := f.ResponseWriter.Write(event); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (f *updateFilter) isHidden(event []byte) bool {
	if !bytes.Contains(event, []byte(`/updated"`)) {
		return false
	}
	var data []byte
	for line := range bytes.Lines(event) {
		if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			data = append(data, value...)
		}
	}
	var message struct {
		Method string
		Params struct{ URI string }
	}
	_ = json.Unmarshal(data, &message) // what is no message has no method
	return message.Method == "notifications/resources/updated" && f.rules.decide(f.ctx, Item{Resource, message.Params.URI}).Hide
}

func (f *updateFilter) Unwrap() http.ResponseWriter { return f.ResponseWriter }

// Flush is for handlers that assert [http.Flusher] and do not unwrap.
func (f *updateFilter) Flush() { _ = f.FlushError() }

func (f *updateFilter) FlushError() error {
	return http.NewResponseController(f.ResponseWriter).Flush()
}
