package backend_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
)

func TestDetachNeedsARunningCall(t *testing.T) {
	_, err := backend.Detach(t.Context(), backend.Detached{})
	require.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestADetachedCallOutlivesItsRequest(t *testing.T) {
	answered, results := make(chan struct{}), make(chan string, 1)
	slow := backend.HandlerFunc(func(ctx context.Context, _ *backend.Request) (json.RawMessage, error) {
		<-answered
		return json.RawMessage(`{"late":true}`), ctx.Err()
	})
	handler, err := ssehandler.New(backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
		_, err := backend.Detach(ctx, backend.Detached{Handler: slow})
		assert.ErrorContains(t, err, "needs a Handler, a Request and Done") //nolint:testifylint // this is not the test's goroutine
		_, err = backend.Detach(ctx, backend.Detached{
			Handler: slow, Request: &backend.Request{ID: req.ID, Method: req.Method},
			Done: func(_ context.Context, result json.RawMessage, _ *backend.Error) { results <- string(result) },
		})
		return nil, err
	}), ssehandler.Options{})
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	defer server.Close()

	require.Nil(t, mcptest.NewClient(t, server.URL).Stateless("1", "work", "{}").Reply().Error)
	close(answered)
	require.NoError(t, handler.Shutdown(t.Context()))
	assert.JSONEq(t, `{"late":true}`, <-results)
}
