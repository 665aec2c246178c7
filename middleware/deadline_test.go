package middleware_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/headers"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
)

// deadlineWriter remembers the read deadline that is in force.
type deadlineWriter struct {
	http.ResponseWriter
	deadline time.Time
}

func (w *deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *deadlineWriter) SetReadDeadline(deadline time.Time) error {
	w.deadline = deadline
	return nil
}

// A read deadline that passes cancels the request, and so would end its stream.
func TestNoReadDeadlineOutlastsTheBody(t *testing.T) {
	checkHeaders, err := headers.New(headers.Options{})
	require.NoError(t, err)
	stack, err := middleware.New(backend.HandlerFunc(func(context.Context, *backend.Request) (json.RawMessage, error) {
		return nil, nil
	}), middleware.Options{})
	require.NoError(t, err)
	defer func() { assert.NoError(t, stack.Shutdown(t.Context())) }()

	for name, handler := range map[string]http.Handler{"read by the stack": stack, "read before it": checkHeaders(stack)} {
		t.Run(name, func(t *testing.T) {
			left := make(chan time.Time, 2)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				watched := &deadlineWriter{ResponseWriter: w}
				handler.ServeHTTP(watched, r)
				left <- watched.deadline
			}))
			defer server.Close()
			client := mcptest.NewClient(t, server.URL)

			require.Nil(t, client.Post(mcptest.Initialize("2025-11-25")).Reply().Error)
			assert.Zero(t, <-left, "after a POST")
			client.Get().Cut()
			assert.Zero(t, <-left, "after a GET")
		})
	}
}
