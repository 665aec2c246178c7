package protocol

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// Offer is what one endpoint serves. The stack and the core ask the same one.
type Offer struct {
	Revisions Revisions
	Sessions  bool // sessions are stored, so GET and DELETE have a meaning
	HTTPSSE   bool // a GET without a session opens one
}

// NewOffer serves the revisions that are both wanted and spoken by the backend. An empty list means all.
func NewOffer(wanted, spoken []string, sessionless, disableHTTPSSE bool) (Offer, error) {
	revisions, err := Select(wanted)
	if err != nil {
		return Offer{}, fmt.Errorf("option Revisions: %w", err)
	}
	if _, err := Select(spoken); err != nil {
		return Offer{}, fmt.Errorf("the backend's Revisions: %w", err)
	}
	revisions = slices.DeleteFunc(revisions, func(r Revision) bool { return len(spoken) > 0 && !slices.Contains(spoken, r.Name) })
	if len(revisions) == 0 {
		return Offer{}, fmt.Errorf("option Revisions is %q, but the backend speaks only %q", wanted, spoken)
	}
	_, sessions := revisions.Negotiate("")
	sessions = sessions && !sessionless
	return Offer{Revisions: revisions, Sessions: sessions, HTTPSSE: sessions && !disableHTTPSSE}, nil
}

// CheckMethod refuses a request that the endpoint does not serve, whatever its other headers say.
func (o Offer) CheckMethod(w http.ResponseWriter, r *http.Request) *jsonrpc.Refusal {
	switch {
	case r.Method == http.MethodPost:
	case !o.Sessions:
		return MethodNotAllowed(w, "this endpoint has no sessions", http.MethodPost)
	case r.Method == http.MethodGet && !o.HTTPSSE && r.Header.Get(HeaderLastEventID) == "":
		if id, refusal := SessionID(r); id == "" && refusal == nil {
			return MethodNotAllowed(w, "a GET needs a session, which initialize opens", http.MethodPost)
		}
	}
	return nil
}

// MethodNotAllowed sets the Allow header, and keeps in it what a middleware in front has put there.
func MethodNotAllowed(w http.ResponseWriter, reason string, methods ...string) *jsonrpc.Refusal {
	allow := strings.Join(slices.Concat(methods, w.Header().Values("Allow")), ", ")
	w.Header().Set("Allow", allow)
	if reason != "" {
		reason = " (" + reason + ")"
	}
	return jsonrpc.Refuse(http.StatusMethodNotAllowed, jsonrpc.CodeInvalidRequest, "method not allowed%s: use %s", reason, allow)
}
