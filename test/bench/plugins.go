//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/access"
	"github.com/mcpsse/mcpsse/middleware/audit"
	"github.com/mcpsse/mcpsse/middleware/oauth"
	"github.com/mcpsse/mcpsse/middleware/ratelimit"
)

// credentials has the size of a usual JWT. The server verifies it once, and then finds it in its cache.
var credentials = "Authorization: Bearer " + strings.Repeat("token", 120)

// allPlugins sets up OAuth, audit, a local rate limit and access rules, none of which refuses a call.
func allPlugins(ctx context.Context, options *middleware.Options) (middleware.Edit, error) {
	guard, errGuard := oauth.New(ctx, oauth.Options{
		Issuer: "https://id.example.com", Resource: "https://mcp.example.com/mcp",
		Verify: func(context.Context, string) (*backend.Caller, error) {
			return &backend.Caller{ID: "bench", Scopes: []string{"read", "write"}, Expiry: time.Now().Add(time.Hour)}, nil
		},
	})
	trail, errTrail := audit.New(audit.Options{Logger: slog.New(slog.NewJSONHandler(io.Discard, nil))})
	limit, errLimit := ratelimit.New(ratelimit.Options{PerMinute: 100_000_000})
	rules, errRules := access.New(access.Options{ToolScopes: map[string][]string{"echo": {"read"}}, HiddenTools: []string{"secret"}})
	if err := errors.Join(errGuard, errTrail, errLimit, errRules); err != nil {
		return middleware.Edit{}, err
	}
	options.Auth = guard.Middleware
	return middleware.Use(trail, limit, rules), nil
}
