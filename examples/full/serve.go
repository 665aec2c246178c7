package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/middleware"
)

// handOver is how long a replica goes on serving the connections that it has, once it takes no new ones.
const handOver = 500 * time.Millisecond

// serve runs the server until ctx ends, and then shuts it down in good order.
func serve(ctx context.Context, c config, listener net.Listener, router http.Handler, stack *middleware.Stack) error {
	var leaving atomic.Bool
	server := &http.Server{
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if leaving.Load() {
				w.Header().Set("Connection", "close")
			}
			router.ServeHTTP(w, r)
		}),
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	select {
	case err := <-stopped:
		return errors.Join(err, stack.Shutdown(ctx))
	case <-ctx.Done():
	}

	// Alone, a server keeps its port open while calls finish: their clients may have answers to send.
	first, second := stack.Shutdown, server.Shutdown
	if c.redis != "" {
		// A replica leaves those to the others. It lets busy connections end with a
		// response, since closing an idle one can cross a request that is on its way.
		leaving.Store(true)
		_ = listener.Close()
		<-stopped
		time.Sleep(handOver)
		first, second = second, first
	}
	grace, cancel := context.WithTimeout(context.Background(), c.grace)
	defer cancel()
	if err := errors.Join(first(grace), second(grace)); err != nil {
		slog.Warn("some calls did not finish in time", "grace", c.grace)
		return server.Close()
	}
	return nil
}
