package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/mcpsse/mcpsse/middleware"
)

// serve runs the server until ctx ends, and then shuts it down in good order.
func serve(ctx context.Context, c config, listener net.Listener, router http.Handler, stack *middleware.Stack) error {
	server := &http.Server{Handler: router, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, stack.Shutdown(ctx))
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(context.Background(), c.grace)
	defer cancel()
	// The port stays open while calls finish: their clients may have answers to send.
	if err := errors.Join(stack.Shutdown(grace), server.Shutdown(grace)); err != nil {
		slog.Warn("some calls did not finish in time", "grace", c.grace)
		return server.Close()
	}
	return nil
}
