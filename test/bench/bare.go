//go:build linux

package main

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/segmentio/encoding/json"
)

// bare is the limit: it reads the body and writes fixed bytes. Only progress
// events are encoded, each one, and written with their flushes merged.
type bare struct {
	kind  string
	reply []byte

	mu      sync.Mutex
	streams []chan struct{}
}

func newBare(kind string) subject {
	text := echoText(smallText)
	switch kind {
	case kindLarge:
		text = echoText(mebibyte)
	case kindProgress:
		text = countedText
	}
	b := &bare{kind: kind, reply: []byte(`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"` + text + `"}]}}`)}
	return subject{handler: b, announce: b.announce}
}

func (b *bare) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodGet:
		b.listen(w, r)
	case r.Header["Mcp-Protocol-Version"] == nil: // initialize: every server gets the same requests
		w.Header().Set("Mcp-Session-Id", strings.Repeat("x", 58))
		_, _ = io.ReadAll(r.Body)
		b.respond(w)
	case b.kind == kindProgress:
		b.count(w, r)
	case b.kind == kindLarge:
		_, _ = io.Copy(io.Discard, r.Body)
		b.respond(w)
	default:
		_, _ = io.ReadAll(r.Body)
		b.respond(w)
	}
}

func (b *bare) respond(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(b.reply)
}

func (b *bare) count(w http.ResponseWriter, r *http.Request) {
	var call struct{ Params toolParams }
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	out := bufio.NewWriterSize(w, 64<<10)
	event := func(data []byte) {
		_, _ = out.WriteString("event: message\ndata: ")
		_, _ = out.Write(data)
		_, _ = out.WriteString("\n\n")
	}
	n := call.Params.Arguments.N
	for step := 1; step <= n; step++ {
		data, _ := json.Marshal(struct {
			JSONRPC string         `json:"jsonrpc"`
			Method  string         `json:"method"`
			Params  progressParams `json:"params"`
		}{"2.0", "notifications/progress", progressParams{call.Params.Meta.ProgressToken, step, n, progressMessage}})
		event(data)
	}
	event(b.reply)
	_ = out.Flush()
}

func (b *bare) listen(w http.ResponseWriter, r *http.Request) {
	wake := make(chan struct{}, 1)
	b.mu.Lock()
	b.streams = append(b.streams, wake)
	b.mu.Unlock()
	w.Header().Set("Content-Type", "text/event-stream")
	for data := ": open\n\n"; ; data = "event: message\ndata: {\"jsonrpc\":\"2.0\",\"method\":\"" + announcement + "\"}\n\n" {
		_, _ = io.WriteString(w, data)
		w.(http.Flusher).Flush()
		select {
		case <-wake:
		case <-r.Context().Done():
			return
		}
	}
}

func (b *bare) announce() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, wake := range b.streams {
		wake <- struct{}{}
	}
	return nil
}
