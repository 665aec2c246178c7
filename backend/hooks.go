package backend

import (
	"context"
	"time"
)

// Hooks hear of sessions and streams. Any of them may be nil. They must be quick:
// they run on the goroutine that serves the client, or for an expired session on
// the one that sweeps the store. A panic is logged.
type Hooks struct {
	// SessionOpened fires once a session exists: after a successful initialize,
	// or at the GET that opens an HTTP+SSE session.
	SessionOpened func(ctx context.Context, session SessionInfo)
	// SessionEnded fires once, on the replica that removed the session.
	SessionEnded func(ctx context.Context, session SessionInfo, reason EndReason)
	// StreamOpened fires when an HTTP response becomes an event stream.
	StreamOpened func(ctx context.Context, stream StreamInfo)
	// StreamClosed fires once for each StreamOpened, when that response ends.
	StreamClosed func(ctx context.Context, stream StreamInfo)
	// EventsReplayed fires when n events that were waiting go out to a client that has come back.
	EventsReplayed func(ctx context.Context, stream StreamInfo, n int)
	// EventsLost fires when n events were dropped, for a limit or because the session ended, before the client had them.
	EventsLost func(ctx context.Context, stream StreamInfo, n int)
}

// SessionInfo describes a session to a hook.
type SessionInfo struct {
	// ID is a secret: whoever has it can use a session that has no owner.
	ID string
	// Revision is "" until the session has initialized.
	Revision string
	Created  time.Time
}

// StreamInfo describes one connection to a stream.
type StreamInfo struct {
	// SessionID is a secret, and "" where there is no session.
	SessionID string
	// Revision is "" if the session had not initialized when the connection opened.
	Revision string
	// Listening is true for a stream that waits for what the server has to say
	// (a GET, or subscriptions/listen), and false for the stream of a call.
	Listening bool
}

// EndReason says why a session ended.
type EndReason string

// The ways in which a session ends.
const (
	EndDeleted    EndReason = "deleted"    // by the client
	EndTerminated EndReason = "terminated" // by the application
	EndExpired    EndReason = "expired"    // by lack of use
)
