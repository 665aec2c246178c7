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
	handler := &handOver{next: router}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	select {
	case err := <-stopped:
		return errors.Join(err, stack.Shutdown(ctx))
	case <-ctx.Done():
	}
	// The health check fails by now. Closing the port resets any connection that
	// has yet to be accepted, so a load balancer should have stopped making them.
	time.Sleep(c.drain)

	grace, cancel := context.WithTimeout(context.Background(), c.grace)
	defer cancel()
	var err error
	if c.redis == "" {
		// Alone, a server keeps its port open while calls finish: their clients may have answers to send.
		err = errors.Join(stack.Shutdown(grace), server.Shutdown(grace))
	} else {
		// A replica leaves those to the others, and refuses no call that still reaches it.
		_ = listener.Close()
		<-stopped //nolint:errcheck // it says that the listener is closed
		err = errors.Join(handler.leave(grace, stack), server.Shutdown(grace), stack.Shutdown(grace))
	}
	if err != nil {
		slog.Warn("some calls did not finish in time", "grace", c.grace)
		return server.Close()
	}
	return nil
}
