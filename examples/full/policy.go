package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/gorilla/mux"
	"github.com/redis/go-redis/v9"

	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/access"
	"github.com/mcpsse/mcpsse/middleware/audit"
	"github.com/mcpsse/mcpsse/middleware/oauth"
	"github.com/mcpsse/mcpsse/middleware/ratelimit"
	"github.com/mcpsse/mcpsse/middleware/ratelimit/redislimit"
)

// policy is what the flags say about who may do what. Its zero value adds no plugin.
type policy struct {
	oauth     oauth.Options
	access    access.Options
	rate      int
	auditFile string
}

func (p *policy) addFlags(flags *flag.FlagSet) {
	flags.StringVar(&p.oauth.Issuer, "issuer", "", "require access tokens of the OAuth issuer at this `URL`")
	flags.StringVar(&p.oauth.Resource, "resource", "", "the public `URL` of /mcp, which those tokens must have as their audience")
	flags.Func("scope", "require a scope for a tool, as `tool=scope`; may be repeated", p.addScope)
	flags.Func("hide", "the `tools` to hide, separated by commas", appendTo(&p.access.HiddenTools))
	flags.IntVar(&p.rate, "rate", 0, "the tool calls a minute for each caller, over all replicas with -redis (default: no limit)")
	flags.StringVar(&p.auditFile, "audit", "", "append a line of JSON for each request and each refusal to this `file`")
}

func (p *policy) addScope(rule string) error {
	tool, scopes, _ := strings.Cut(rule, "=")
	var list []string
	_ = appendTo(&list)(strings.ReplaceAll(scopes, " ", ",")) // it never fails
	if tool = strings.TrimSpace(tool); tool == "" || len(list) == 0 {
		return errors.New("use the form tool=scope")
	}
	if p.access.ToolScopes == nil {
		p.access.ToolScopes = map[string][]string{}
	}
	p.access.ToolScopes[tool] = append(p.access.ToolScopes[tool], list...)
	return nil
}

// protect sets the stack's authentication and serves its metadata, if there is an issuer.
func (p *policy) protect(ctx context.Context, options *middleware.Options, router *mux.Router) error {
	if p.oauth.Issuer == "" && p.oauth.Resource == "" {
		return nil
	}
	if p.oauth.Issuer == "" || p.oauth.Resource == "" {
		return errors.New("-issuer and -resource go together")
	}
	guard, err := oauth.New(ctx, p.oauth)
	if err != nil {
		return err
	}
	options.Auth = guard.Middleware
	router.Handle(guard.MetadataPath(), guard.Metadata())
	return nil
}

// plugins returns them in the order in which a request should meet them. The client is nil without -redis.
func (p *policy) plugins(client *redis.Client) ([]middleware.Plugin, error) {
	var plugins []middleware.Plugin
	var errs []error
	add := func(plugin middleware.Plugin, err error) { plugins, errs = append(plugins, plugin), append(errs, err) }
	if p.auditFile != "" {
		add(auditTo(p.auditFile))
	}
	if p.rate != 0 {
		add(limitTo(p.rate, client))
	}
	if len(p.access.ToolScopes)+len(p.access.HiddenTools) > 0 {
		add(access.New(p.access))
	}
	return plugins, errors.Join(errs...)
}

// auditTo leaves its file open until the process ends. Each line is written at once.
func auditTo(path string) (middleware.Plugin, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return middleware.Plugin{}, fmt.Errorf("-audit: %w", err)
	}
	return audit.New(audit.Options{Logger: slog.New(slog.NewJSONHandler(file, nil))})
}

func limitTo(perMinute int, client *redis.Client) (_ middleware.Plugin, err error) {
	options := ratelimit.Options{PerMinute: perMinute}
	if client != nil {
		if options.Shared, err = redislimit.New(client, redislimit.Options{}); err != nil {
			return middleware.Plugin{}, err
		}
	}
	return ratelimit.New(options)
}
