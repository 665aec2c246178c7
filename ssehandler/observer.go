package ssehandler

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// observer tells the logger and the hooks what happens.
type observer struct {
	logger       *slog.Logger
	hooks        []backend.Hooks
	reveal       bool
	lastStoreLog atomic.Int64 // unix nanoseconds
}

func (o *observer) init(options *Options) {
	o.logger, o.hooks, o.reveal = options.Logger, slices.Clone(options.Hooks), options.RevealSessionID
}

func (o *observer) sessionAttr(id string) slog.Attr {
	if !o.reveal && id != "" {
		id = protocol.Digest(id)
	}
	return slog.String("session", id)
}

// guard runs the user's code, so that its panic harms nothing else. It reports whether f returned.
func (o *observer) guard(what string, f func()) (returned bool) {
	defer func() {
		if !returned {
			o.logger.Error("mcpsse: panic", "in", what, "panic", recover(), "stack", string(debug.Stack()))
		}
	}()
	f()
	return true
}

func (o *observer) each(call func(*backend.Hooks)) {
	for i := range o.hooks {
		o.guard("a hook", func() { call(&o.hooks[i]) })
	}
}

func (o *observer) refused(r *http.Request, refusal *jsonrpc.Refusal) {
	level := slog.LevelDebug
	if refusal.Status == http.StatusInternalServerError {
		level = slog.LevelError
	}
	o.logger.Log(r.Context(), level, "mcpsse: request refused", "status", refusal.Status, "reason", refusal.Message)
}

// sessionIDs finds the ids in a store's error, which often quotes its key.
var sessionIDs = regexp.MustCompile(`session_[0-9A-Za-z-]+_[0-9]+_[0-9a-f]{32}`)

// storeFailed logs once in a while, since an outage fails every stream at once.
func (o *observer) storeFailed(err error) {
	last, now := o.lastStoreLog.Load(), time.Now().UnixNano()
	if !errors.Is(err, context.Canceled) && now-last >= int64(lookAgain) && o.lastStoreLog.CompareAndSwap(last, now) {
		text := err.Error()
		if !o.reveal {
			text = sessionIDs.ReplaceAllStringFunc(text, protocol.Digest)
		}
		o.logger.Error("mcpsse: the store failed", "error", text)
	}
}

func (o *observer) sessionOpened(ctx context.Context, info backend.SessionInfo) {
	o.each(func(hooks *backend.Hooks) {
		if hooks.SessionOpened != nil {
			hooks.SessionOpened(ctx, info)
		}
	})
}

func (o *observer) sessionEnded(ctx context.Context, info backend.SessionInfo, reason backend.EndReason) {
	o.each(func(hooks *backend.Hooks) {
		if hooks.SessionEnded != nil {
			hooks.SessionEnded(ctx, info, reason)
		}
	})
}

func (o *observer) streamOpened(ctx context.Context, info backend.StreamInfo) {
	o.each(func(hooks *backend.Hooks) {
		if hooks.StreamOpened != nil {
			hooks.StreamOpened(ctx, info)
		}
	})
}

func (o *observer) streamClosed(ctx context.Context, info backend.StreamInfo) {
	o.each(func(hooks *backend.Hooks) {
		if hooks.StreamClosed != nil {
			hooks.StreamClosed(ctx, info)
		}
	})
}

func (o *observer) eventsReplayed(ctx context.Context, info backend.StreamInfo, n int) {
	o.each(func(hooks *backend.Hooks) {
		if hooks.EventsReplayed != nil {
			hooks.EventsReplayed(ctx, info, n)
		}
	})
}

func (o *observer) eventsLost(ctx context.Context, info backend.StreamInfo, n int) {
	o.logger.WarnContext(ctx, "mcpsse: events lost", o.sessionAttr(info.SessionID), "count", n)
	o.each(func(hooks *backend.Hooks) {
		if hooks.EventsLost != nil {
			hooks.EventsLost(ctx, info, n)
		}
	})
}
