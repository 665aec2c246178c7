package middleware

import (
	"net/http"
	"slices"
	"sync"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/wrapping"
)

// This file has the warnings for set-ups that look protected and are not.

func warnOfDroppedAuth(options *Options, edits []Edit) {
	if options.Auth != nil && slices.ContainsFunc(edits, func(e Edit) bool { return e.target == Auth && e.from < e.to }) {
		options.Core.Logger.Warn("mcpsse: Options.Auth is not used, because Replace or Remove has taken the plugin auth out of the stack")
	}
}

// ownerCheck warns, once, of authentication that does not bind sessions to their user. A nil check does nothing.
type ownerCheck struct {
	backend backend.Handler
	warn    func()
}

// newOwnerCheck returns nil if there is no authentication, no session, or an option that names the owner.
func newOwnerCheck(b backend.Handler, options *Options, offer protocol.Offer, plugins []Plugin) *ownerCheck {
	hasAuth := slices.ContainsFunc(plugins, func(p Plugin) bool { return p.Name == Auth && p.Middleware != nil })
	if !hasAuth || !offer.Sessions || options.Core.Owner != nil {
		return nil
	}
	logger := options.Core.Logger
	return &ownerCheck{backend: b, warn: sync.OnceFunc(func() {
		logger.Warn("mcpsse: there is authentication, but nothing names the caller unless that calls backend.WithCaller. " +
			"Any user could then use any session: set Options.Core.Owner")
	})}
}

// atStart warns unless the backend, or the handler that the authentication has made, says that it names callers.
func (c *ownerCheck) atStart(auth http.Handler) {
	if _, names := auth.(backend.OwnerNamer); c == nil || names {
		return
	}
	if _, names := wrapping.Find[backend.OwnerNamer](c.backend); !names {
		c.warn()
	}
}

// around returns an owner func that warns of an unnamed caller. Only a request
// shows whether the backend understands the authentication.
func (c *ownerCheck) around(owner func(*http.Request) string) func(*http.Request) string {
	if c == nil {
		return owner
	}
	return func(r *http.Request) string {
		name := owner(r)
		if name == "" {
			c.warn()
		}
		return name
	}
}
