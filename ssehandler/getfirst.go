package ssehandler

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/sse"
	"github.com/mcpsse/mcpsse/store"
)

// getFirstRevision introduced HTTP+SSE, where a GET opens the session and
// carries everything that the server sends, responses included.
const getFirstRevision = "2024-11-05"

// openGetFirst creates the session of a GET that names none, and claims its stream.
func (h *Handler) openGetFirst(r *http.Request) (*follower, *jsonrpc.Refusal) {
	s, refusal := h.createSession(r, true)
	if refusal != nil {
		return nil, refusal
	}
	f := newFollower(s, "")
	if err := f.claim(r.Context(), store.Claim{}); err != nil {
		s.unwatch(f.waiter)
		h.discard(s.id)
		return nil, h.storeRefusal(err)
	}
	f.greeting = &sse.Event{
		ID:   []byte(store.EventID{Stream: s.stream("")}.String()),
		Type: "endpoint",
		Data: []byte(h.endpoint(r, s.id)),
	}
	h.sessionOpened(r.Context(), s.record.Load().info(s.id))
	return f, nil
}

// endpoint returns the URL to which the client is to POST. It keeps the query
// of the GET, which may carry a credential or choose a server.
func (h *Handler) endpoint(r *http.Request, id string) string {
	public, err := url.ParseRequestURI(r.RequestURI) // routers strip prefixes from r.URL, but leave this
	if err != nil {
		public = r.URL
	}
	// Two slashes would name another host.
	path, query, _ := strings.Cut(cmp.Or(h.options.Endpoint, "/"+strings.TrimLeft(public.EscapedPath(), "/")), "?")
	fixed, _ := url.ParseQuery(query)
	if query != "" {
		query += "&"
	}
	for pair := range strings.SplitSeq(public.RawQuery, "&") {
		key, _, _ := strings.Cut(pair, "=")
		if key, _ = url.QueryUnescape(key); pair != "" && key != protocol.QuerySession && !fixed.Has(key) {
			query += notInQuery.ReplaceAllStringFunc(pair, url.QueryEscape) + "&"
		}
	}
	return path + "?" + query + protocol.QuerySession + "=" + id
}

// notInQuery matches what net/http lets through in a query, but a client could take for something else.
var notInQuery = regexp.MustCompile(`[^!-~]|[#"<>\\]`)

func closeEvent(retry time.Duration) *sse.Event {
	return &sse.Event{Type: "close", Data: []byte(`{"status":"closed"}`), Retry: retry}
}

// serveGetFirst starts the requests of a POST, whose responses go on the
// listening stream. The lease comes before the 202, so that the client hears
// of each call that was accepted, even if this replica dies.
func (x *exchange) serveGetFirst(p post) *jsonrpc.Refusal {
	x.jsonOnly = false
	if refusal := x.admit(); refusal != nil {
		return refusal
	}
	relay := newRelay(x, "")
	lagging, err := relay.open(x.h.ctx)
	if err != nil {
		x.withdraw()
		// The lease may have been taken all the same, and would then get this request a second answer.
		go relay.append(store.Batch{Final: true})
		return x.h.storeRefusal(err)
	}
	if lagging {
		relay.awaitReader() // or a client that posts and never reads could pile up responses
	}
	relay.start()
	x.start()
	if c := &x.calls[0]; c.Method == protocol.MethodInitialize {
		// Scripts post their next message on the 202, without reading the response.
		timer := x.h.startTimer(quickCall)
		defer x.h.stopTimer(timer)
		select {
		case <-c.ctx.Done():
		case <-timer.C:
		}
	}
	p.w.WriteHeader(http.StatusAccepted)
	return nil
}
