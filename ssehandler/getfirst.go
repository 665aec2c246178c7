package ssehandler

import (
	"net/http"
	"net/url"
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
func (h *Handler) openGetFirst(w http.ResponseWriter, r *http.Request) (*follower, *jsonrpc.Refusal) {
	if _, ok := h.revisions.Negotiate(getFirstRevision); !ok {
		return nil, methodNotAllowed(w, http.MethodPost)
	}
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

// endpoint returns the URL to which the client is to POST.
func (h *Handler) endpoint(r *http.Request, id string) string {
	endpoint := h.options.Endpoint
	if endpoint == "" {
		public, err := url.ParseRequestURI(r.RequestURI) // routers strip prefixes from r.URL, but leave this
		if err != nil {
			public = r.URL
		}
		endpoint = "/" + strings.TrimLeft(public.EscapedPath(), "/") // two slashes would name another host
	}
	separator := "?"
	if strings.Contains(endpoint, "?") {
		separator = "&"
	}
	return endpoint + separator + protocol.QuerySession + "=" + id
}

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
