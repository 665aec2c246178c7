package tracing_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/backend"
)

func TestASessionIsMeasuredAtItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder(t)
		ended := r.instruments().Hooks.SessionEnded
		for _, age := range []time.Duration{time.Minute, -time.Second} { // the second from a clock that is ahead
			ended(t.Context(), backend.SessionInfo{ID: sessionID, Revision: "2025-06-18", Created: time.Now().Add(-age)}, backend.EndExpired)
		}
		labels := attributes{"mcp.protocol.version": "2025-06-18", "network.protocol.name": "http", "mcpsse.session.end_reason": "expired"}
		assert.Equal(t, point{labels, 2, 60}, r.point("mcp.server.session.duration"))
	})
}

func TestStreamsAndEventsAreCounted(t *testing.T) {
	r := newRecorder(t)
	hooks, ctx := r.instruments().Hooks, t.Context()
	listening := backend.StreamInfo{SessionID: sessionID, Listening: true}
	call := backend.StreamInfo{SessionID: sessionID, Revision: "2025-11-25"}
	hooks.StreamOpened(ctx, listening)
	hooks.StreamOpened(ctx, call)
	hooks.EventsReplayed(ctx, call, 3)
	hooks.EventsLost(ctx, listening, 2)
	hooks.StreamClosed(ctx, call)

	assert.Equal(t, map[string]int64{"listening": 1, "call": 0}, r.totals("mcpsse.streams.open", "mcpsse.stream.kind"))
	assert.Equal(t, point{labels: attributes{"mcpsse.stream.kind": "call", "mcp.protocol.version": "2025-11-25"}, n: 3}, r.point("mcpsse.events.replayed"))
	assert.Equal(t, point{labels: attributes{"mcpsse.stream.kind": "listening"}, n: 2}, r.point("mcpsse.events.lost"))
}
