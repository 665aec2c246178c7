package middleware

import (
	"net/http"
	"slices"
	"sync"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/option"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/wrapping"
	"github.com/mcpsse/mcpsse/ssehandler"
)

// warnOfAuth logs the set-ups that look protected and are not. It may put a check in core.Owner.
func warnOfAuth(b backend.Handler, options *Options, core *ssehandler.Options, offer protocol.Offer, plugins []Plugin, edits []Edit) {
	logger := option.Logger(core.Logger)
	if options.Auth != nil && slices.ContainsFunc(edits, func(e Edit) bool { return e.target == Auth && e.from < e.to }) {
		logger.Warn("mcpsse: Options.Auth is not used, because Replace or Remove has taken the plugin auth out of the stack")
	}
	hasAuth := slices.ContainsFunc(plugins, func(p Plugin) bool { return p.Name == Auth && p.Middleware != nil })
	if !hasAuth || !offer.Sessions || core.Owner != nil {
		return
	}
	warn := sync.OnceFunc(func() {
		logger.Warn("mcpsse: there is authentication, but nothing names the caller, so any user can use any session: set Options.Core.Owner")
	})
	namer, ok := wrapping.Find[backend.OwnerNamer](b)
	if !ok {
		warn()
		return
	}
	// Only a request shows whether the backend understands this authentication.
	core.Owner = func(r *http.Request) string {
		name := namer.Owner(r)
		if name == "" {
			warn()
		}
		return name
	}
}
