package ssehandler_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/mcpsse/mcpsse/backend"
)

// recorder keeps what the hooks and the logger of a cluster are told.
type recorder struct {
	mu    sync.Mutex
	calls []hookCall
	log   strings.Builder
}

// hookCall is one firing of the hook that has that field name in backend.Hooks.
type hookCall struct {
	hook    string
	session backend.SessionInfo
	stream  backend.StreamInfo
	reason  backend.EndReason
	n       int
}

func (r *recorder) hooks() backend.Hooks {
	add := func(call hookCall) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calls = append(r.calls, call)
	}
	return backend.Hooks{
		SessionOpened: func(_ context.Context, s backend.SessionInfo) { add(hookCall{hook: "SessionOpened", session: s}) },
		SessionEnded: func(_ context.Context, s backend.SessionInfo, reason backend.EndReason) {
			add(hookCall{hook: "SessionEnded", session: s, reason: reason})
		},
		StreamOpened: func(_ context.Context, s backend.StreamInfo) { add(hookCall{hook: "StreamOpened", stream: s}) },
		StreamClosed: func(_ context.Context, s backend.StreamInfo) { add(hookCall{hook: "StreamClosed", stream: s}) },
		EventsReplayed: func(_ context.Context, s backend.StreamInfo, n int) {
			add(hookCall{hook: "EventsReplayed", stream: s, n: n})
		},
		EventsLost: func(_ context.Context, s backend.StreamInfo, n int) {
			add(hookCall{hook: "EventsLost", stream: s, n: n})
		},
	}
}

// fired returns the firings of one hook so far.
func (r *recorder) fired(hook string) (calls []hookCall) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, call := range r.calls {
		if call.hook == hook {
			calls = append(calls, call)
		}
	}
	return calls
}

// awaitFired is fired, once there are at least n.
func (r *recorder) awaitFired(t *testing.T, hook string, n int) []hookCall {
	t.Helper()
	eventually(t, hook, func() bool { return len(r.fired(hook)) >= n })
	return r.fired(hook)
}

func (r *recorder) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (r *recorder) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

// logs returns all that was logged so far, in slog's text form.
func (r *recorder) logs() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}
