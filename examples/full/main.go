// Command full serves a go-sdk server through the whole stack, in a gorilla/mux
// router beside ordinary routes. One is a console at /, from which to try it in a
// browser. Run it with -h for its flags.
//
// A command after -- is served in place of that server, as an MCP server on stdio.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gorilla/mux"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/redis/go-redis/v9"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/middleware"
)

func main() {
	c, serve := parseFlags(os.Args[1:]), serveDemo
	if len(c.command) > 0 {
		serve = serveCommand
	}
	if err := serve(c); err != nil {
		fmt.Fprintln(os.Stderr, "full:", err)
		os.Exit(1)
	}
}

func serveDemo(c config) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return run(ctx, c, os.Stdout)
}

// run serves until ctx ends, and then until the running calls have.
func run(ctx context.Context, c config, out io.Writer) error {
	provider, err := newTracerProvider(ctx)
	if err != nil {
		return err
	}
	if provider != nil {
		c.options.Tracing.TracerProvider = provider
		defer flushTraces(provider)
	}

	var client *redis.Client
	if c.redis != "" {
		if client, c.options.Core.Store, err = openRedis(ctx, c.redis); err != nil {
			return fmt.Errorf("-redis: %w", err)
		}
		defer func() { _ = client.Close() }() // the process is ending
	}

	router := mux.NewRouter()
	if err := c.policy.protect(ctx, &c.options, router); err != nil {
		return err
	}
	plugins, err := c.policy.plugins(client)
	if err != nil {
		return err
	}

	longCalls, err := longCallPlugins(ctx, c, client) // innermost, so that the policy holds for them
	if err != nil {
		return err
	}
	stack, err := newStack(c, middleware.Use(append(plugins, longCalls...)...))
	if err != nil {
		return err
	}

	// Each spelling is a route of its own, since a redirect would drop Authorization.
	for _, path := range []string{"/mcp", "/mcp/", "/mcp/sse", "/mcp/sse/"} {
		router.Handle(path, stack)
	}
	for _, path := range []string{"/", `/console/{file:\w+\.(?:js|css)}`} {
		router.Handle(path, console()).Methods(http.MethodGet, http.MethodHead)
	}
	router.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) {
		if ctx.Err() != nil {
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	}).Methods(http.MethodGet, http.MethodHead)

	listener, err := net.Listen("tcp", c.addr)
	if err != nil {
		return errors.Join(err, stack.Shutdown(ctx))
	}
	root := "http://" + reachable(listener.Addr())
	try := "curl -N " + root + "/mcp/sse"
	if c.options.Core.Sessionless {
		try = "curl " + root + `/mcp --json '{"jsonrpc":"2.0","id":1,"method":"tools/list"}'`
	}
	_, _ = fmt.Fprintf(out, "Serving MCP at %s/mcp\nTry: %s\nConsole: %s/\n", root, try, root)
	err = middleware.Serve(ctx, &http.Server{Handler: router, IdleTimeout: 2 * time.Minute}, listener, stack)
	if errors.Is(err, context.DeadlineExceeded) {
		slog.Warn("some calls did not finish in time", "grace", c.options.ShutdownTimeout)
		return nil
	}
	return err
}

// newStack serves the command, or else the demo tools.
func newStack(c config, plugins middleware.Edit) (*middleware.Stack, error) {
	if c.backend != nil {
		return middleware.New(c.backend, c.options, plugins)
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "mcpsse-full", Version: "1.0.0"}, nil)
	stack, err := middleware.New(gosdk.New(server), c.options, plugins)
	if err == nil {
		addTools(server, stack)
	}
	return stack, err
}

// reachable turns a wildcard address, which no client can name, into a loopback one.
func reachable(addr net.Addr) string {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", tcp.Port)
	}
	return addr.String()
}
