package gosdk

import (
	"context"
	"encoding/json"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// isSessionless reports whether s lasts for one POST, as it does when the older
// revisions are served without sessions.
func isSessionless(s backend.Session) bool { return s.ID() == "" }

// handleSessionless serves a message of such a session. No other replica shares
// it, so there is no state to follow.
func (t *tenant) handleSessionless(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	l, err := t.connectOnce(req)
	if err != nil {
		return nil, err
	}
	if req.ID == nil {
		l.notifyAndWait(ctx, req) // Detach comes next, and would drop it
		return nil, nil
	}
	return l.call(ctx, req)
}

// connectOnce returns the link, which the messages of a batch share.
func (t *tenant) connectOnce(req *backend.Request) (*link, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.link.Load(); l != nil {
		return l, nil
	}
	state := t.session.State()
	if req.Method == protocol.MethodInitialized {
		state.Initialized = false // so that InitializedHandler runs, as it does with the SDK's Stateless
	}
	return t.reconnect(state)
}
