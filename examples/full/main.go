// Command full serves a go-sdk server through the whole stack, in a gorilla/mux
// router beside ordinary routes. One is a console at /, from which to try it in a
// browser. Run it with -h for its flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/gorilla/mux"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/middleware"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, parseFlags(os.Args[1:]), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "full:", err)
		os.Exit(1)
	}
}

type config struct {
	addr    string
	redis   string
	options middleware.Options
}

func parseFlags(args []string) config {
	var c config
	core, origin := &c.options.Core, &c.options.Origin
	flags := flag.NewFlagSet("full", flag.ExitOnError)
	flags.StringVar(&c.addr, "addr", "127.0.0.1:8081", "the `address` to listen on")
	flags.StringVar(&c.redis, "redis", "", "keep sessions at this `URL`, such as redis://localhost:6379, and so be one of many replicas")
	flags.BoolVar(&core.Sessionless, "sessionless", false, "keep no sessions, as a serverless host needs: no GET, no resumption and no requests to the client")
	flags.Func("allow-origin", "the `origins` of web pages that may connect, separated by commas (default: loopback)", appendTo(&origin.AllowedOrigins))
	flags.Func("allow-host", "the `hosts` by which clients may name this server, separated by commas (default: loopback)", appendTo(&origin.AllowedHosts))
	flags.DurationVar(&core.KeepAlive, "keepalive", 30*time.Second, "the silence after which a stream gets a comment")
	flags.DurationVar(&core.IdleTimeout, "idle-timeout", 5*time.Minute, "the silence after which the stream of a session that has not initialized is closed")
	flags.DurationVar(&core.Retry, "retry", 5*time.Second, "how long clients are told to wait before they reconnect")
	flags.DurationVar(&c.options.DrainDelay, "drain", 0, "how long to go on serving at shutdown while /healthz fails, for a load balancer to notice")
	flags.DurationVar(&c.options.ShutdownTimeout, "grace", 30*time.Second, "how long running calls get to finish at shutdown")
	_ = flags.Parse(args)                                                                                             // exits on an error
	c.options.DrainDelay, c.options.ShutdownTimeout = max(c.options.DrainDelay, 0), max(c.options.ShutdownTimeout, 1) // a zero option would mean its default
	if flags.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "full: unexpected argument %q: see -h\n", flags.Arg(0))
		os.Exit(2)
	}
	return c
}

func appendTo(list *[]string) func(string) error {
	return func(value string) error {
		for item := range strings.SplitSeq(value, ",") {
			if item = strings.TrimSpace(item); item != "" {
				*list = append(*list, item)
			}
		}
		return nil
	}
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

	if c.redis != "" {
		client, store, err := openRedis(ctx, c.redis)
		if err != nil {
			return fmt.Errorf("-redis: %w", err)
		}
		defer client.Close()
		c.options.Core.Store = store
	}

	server := mcp.NewServer(&mcp.Implementation{Name: "mcpsse-full", Version: "1.0.0"}, nil)
	stack, err := middleware.New(gosdk.New(server), c.options)
	if err != nil {
		return err
	}
	addTools(server, stack)

	router := mux.NewRouter()
	// Each spelling is a route of its own, since a redirect would drop Authorization.
	for _, path := range []string{"/mcp", "/mcp/", "/mcp/sse", "/mcp/sse/"} {
		router.Handle(path, stack)
	}
	router.Handle("/", console()).Methods(http.MethodGet, http.MethodHead)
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
	_, _ = fmt.Fprintf(out, "Serving MCP at %[1]s/mcp\nTry: %[2]s\nConsole: %[1]s/\n", root, try)
	err = middleware.Serve(ctx, &http.Server{Handler: router, IdleTimeout: 2 * time.Minute}, listener, stack)
	if errors.Is(err, context.DeadlineExceeded) {
		slog.Warn("some calls did not finish in time", "grace", c.options.ShutdownTimeout)
		return nil
	}
	return err
}

// reachable turns a wildcard address, which no client can name, into a loopback one.
func reachable(addr net.Addr) string {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", tcp.Port)
	}
	return addr.String()
}
