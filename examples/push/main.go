// Command push sends plain text to a page's EventSource, with no MCP SDK. The
// page asks for a countdown, and a backend func pushes each step.
package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware"
)

//go:embed index.html
var page []byte

func main() {
	addr := flag.String("addr", "127.0.0.1:8085", "the `address` to listen on")
	flag.Parse()

	stack, err := newStack(time.Second)
	if err != nil {
		log.Fatal(err)
	}
	handler := newRouter(stack)

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Open http://%s/\n", listener.Addr())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}

func newRouter(stack http.Handler) http.Handler {
	router := http.NewServeMux()
	router.Handle("/events", stack)
	router.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) })
	return router
}

func newStack(pause time.Duration) (stack *middleware.Stack, err error) {
	countdown := func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
		// A notification must not be kept waiting, and a stateless request has no stream to push to.
		if req.Method != "countdown" || req.ID == nil || req.Session == nil {
			return nil, &backend.Error{Code: backend.CodeMethodNotFound, Message: "send a countdown request in a session"}
		}
		for _, step := range []string{"3", "2", "1", "liftoff"} {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
			// Any code that has the session's id can do this. If the page is
			// away, the event waits until EventSource has reconnected.
			if err := stack.Send(ctx, req.Session.ID(), []byte(step)); err != nil {
				return nil, err
			}
		}
		return nil, nil
	}
	stack, err = middleware.New(backend.HandlerFunc(countdown), middleware.Options{})
	return stack, err
}
