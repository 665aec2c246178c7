// Command plugins is a company's server: OAuth, access by tool, a rate limit and
// an audit trail from the plugins that ship with mcpsse, and one plugin of its own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/access"
	"github.com/mcpsse/mcpsse/middleware/audit"
	"github.com/mcpsse/mcpsse/middleware/oauth"
	"github.com/mcpsse/mcpsse/middleware/ratelimit"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8084", "the `address` to listen on")
	issuer := flag.String("issuer", "", "the `URL` of the OAuth issuer")
	flag.Parse()
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	fmt.Printf("Serving MCP at http://%s/mcp\n", listener.Addr())
	if err := serve(ctx, listener, *issuer, slog.Default()); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, listener net.Listener, issuer string, logger *slog.Logger) error {
	guard, errGuard := oauth.New(ctx, oauth.Options{Issuer: issuer, Resource: "http://" + listener.Addr().String() + "/mcp"})
	trail, errTrail := audit.New(audit.Options{Logger: logger})
	limit, errLimit := ratelimit.New(ratelimit.Options{PerMinute: 120})
	rules, errRules := access.New(access.Options{ToolScopes: map[string][]string{"erase": {"crm:write"}}})
	if err := errors.Join(errGuard, errTrail, errLimit, errRules); err != nil {
		return err
	}
	stack, err := middleware.New(gosdk.New(newServer()), middleware.Options{Auth: guard.Middleware},
		middleware.Use(trail, limit, rules, staffOnly))
	if err != nil {
		return err
	}
	router := http.NewServeMux()
	router.Handle("/mcp", stack)
	router.Handle(guard.MetadataPath(), guard.Metadata())
	return middleware.Serve(ctx, &http.Server{Handler: router}, listener, stack)
}

// staffOnly is the company's own rule: a guest may look around, but call no tool.
var staffOnly = middleware.Plugin{Name: "staff-only", Middleware: func(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		messages, ok := middleware.Messages(w, r)
		if !ok {
			return
		}
		calls := slices.ContainsFunc(messages, func(m backend.Message) bool { return m.Method == "tools/call" })
		if calls && backend.CallerFrom(r.Context()).Claims["staff"] != true {
			middleware.Refuse(w, r, middleware.Refusal{Message: "only staff may call tools", Reason: "not_staff"})
			return
		}
		next.ServeHTTP(w, r)
	})
}}

func newServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "plugins", Version: "1.0.0"}, nil)
	for _, name := range []string{"read", "erase"} {
		mcp.AddTool(server, &mcp.Tool{Name: name, Description: "Pretends to " + name + "."},
			func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil, nil
			})
	}
	return server
}
