package ssehandler

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/store"
)

// serveGET keeps the long wait out of the frames that prepare it, since the
// stack of an idle stream is most of what it costs.
func (h *Handler) serveGET(w http.ResponseWriter, r *http.Request, stopping <-chan struct{}) *jsonrpc.Refusal {
	f, refusal := h.openGET(w, r, stopping)
	if f != nil {
		defer f.session.unwatch(f.waiter)
		f.serve(w, r, stopping)
	}
	return refusal
}

// openGET returns a follower to serve, a refusal, or neither if it has answered.
func (h *Handler) openGET(w http.ResponseWriter, r *http.Request, stopping <-chan struct{}) (*follower, *jsonrpc.Refusal) {
	if refusal := protocol.ParseAccept(r.Header["Accept"]).Check(true); refusal != nil {
		return nil, refusal
	}
	if !canFlush(w) {
		h.flushWarning.Do(func() { h.logger.WarnContext(r.Context(), "mcpsse: every GET gets 405, because "+cannotFlush(w)) })
		return nil, protocol.MethodNotAllowed(w, cannotFlush(w), http.MethodPost)
	}
	from, resuming, refusal := startingPoint(r)
	if refusal != nil {
		return nil, refusal
	}
	if from.Stream.Session == "" {
		return h.openGetFirst(r)
	}
	revision, refusal := protocol.RevisionHeader(r.Header)
	if refusal == nil {
		refusal = h.offer.Revisions.CheckSessionHeader(revision)
	}
	if refusal != nil {
		return nil, refusal
	}

	f, refusal := h.reopen(r, from, resuming)
	switch {
	case refusal != nil && refusal.Status == http.StatusServiceUnavailable:
		return h.awaitStore(w, r, from, resuming, revision, refusal, stopping), nil
	case refusal == nil && f == nil:
		w.WriteHeader(http.StatusNoContent) // an empty 200 would make TypeScript clients reconnect for ever
	}
	return f, refusal
}

// startingPoint returns the stream that a GET asks for, and whether it names an event to go on from.
func startingPoint(r *http.Request) (from store.EventID, resuming bool, refusal *jsonrpc.Refusal) {
	id, refusal := protocol.SessionID(r)
	var last string
	if refusal == nil {
		last, refusal = protocol.LastEventID(r.Header)
	}
	if refusal != nil || last == "" {
		return store.EventID{Stream: store.StreamID{Session: id}}, false, refusal
	}
	from, err := store.ParseEventID(last)
	switch {
	case err != nil:
		refusal = badRequest("Last-Event-ID is %v", err)
	case id != "" && id != from.Stream.Session:
		refusal = badRequest("Last-Event-ID belongs to another session")
	case strings.HasPrefix(from.Stream.Name, answerPrefix):
		refusal = badRequest("Last-Event-ID names no stream of this session")
	}
	return from, true, refusal
}

// reopen claims a stream of an existing session. It returns neither result if the stream has nothing left.
func (h *Handler) reopen(r *http.Request, from store.EventID, resuming bool) (*follower, *jsonrpc.Refusal) {
	s, _, refusal := h.findSession(r, from.Stream.Session)
	if refusal != nil {
		return nil, refusal
	}
	f := newFollower(s, from.Stream.Name)
	err := f.claim(r.Context(), store.Claim{Resume: resuming, After: from.Seq})
	if err == nil && from.Stream.Name == "" && !h.load.draining.Load() {
		err = s.update(r.Context(), func(rec *record) bool {
			moved := rec.Listener != h.replica
			rec.Listener = h.replica
			return moved
		})
	}
	if err == nil && !f.spent {
		return f, nil
	}
	s.unwatch(f.waiter)
	f.release(r.Context())
	switch {
	case err == nil:
		return nil, nil
	case errors.Is(err, store.ErrAhead):
		return nil, badRequest("Last-Event-ID is ahead of its stream")
	case errors.Is(err, store.ErrNoStream):
		h.logger.WarnContext(r.Context(), "mcpsse: a client asked for a stream that is no longer stored", h.sessionAttr(s.id))
		return nil, badRequest("Last-Event-ID names a stream that is unknown, or whose call ended too long ago: its events are lost")
	default:
		return nil, h.storeRefusal(err)
	}
}

// awaitStore keeps a reconnecting client on a stream while the store is down, because
// go-sdk's client gives up on a 503 here, and on a few streams in a row that bring no event.
// It returns a follower for the same response, or nil if it has told the client to come back.
func (h *Handler) awaitStore(w http.ResponseWriter, r *http.Request, from store.EventID, resuming bool, revisionName string,
	refusal *jsonrpc.Refusal, stopping <-chan struct{},
) *follower {
	conn := h.connect(w, r, backend.StreamInfo{Listening: from.Stream.Name == ""})
	defer conn.close()
	began, pause := time.Now(), storeRetry
	for isOutage(refusal) && time.Since(began) < outageWait && conn.flush(time.Now()) == nil {
		select {
		case <-time.After(min(pause, conn.untilKeepAlive(time.Now()))):
			var f *follower
			if f, refusal = h.reopen(r, from, resuming); f != nil {
				return f
			}
			pause = min(2*pause, lookAgain)
		case <-stopping:
			refusal = nil
		case <-r.Context().Done():
			return nil
		}
	}
	// Any other outcome needs a status, which only the next request can get.
	conn.comment("unavailable: reconnect later")
	// The record is out of reach. An HTTP+SSE client may name any revision, but sends no session header.
	streamable := r.Header.Get(protocol.HeaderSession) != ""
	revision, _ := protocol.Lookup(revisionName)
	if primes := streamable && revision.Priming; resuming && (primes || from.Stream.Name != "") {
		conn.mark([]byte(from.String()), primes) // SDK clients remember an id for one connection only
	}
	conn.retry(h.options.Retry)
	_ = conn.flush(time.Now()) // the connection ends either way
	return nil
}

func isOutage(refusal *jsonrpc.Refusal) bool {
	return refusal != nil && refusal.Message == protocol.StoreUnavailable().Message
}
