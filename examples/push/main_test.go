package main

import (
	"bytes"
	"context"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tmaxmax/go-sse"
	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/middleware"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T) (*httptest.Server, *middleware.Stack) {
	stack, err := newStack(time.Millisecond)
	require.NoError(t, err)
	server := httptest.NewServer(newRouter(stack))
	server.Client().Timeout = 10 * time.Second
	t.Cleanup(func() {
		assert.NoError(t, stack.Shutdown(context.Background()))
		server.Close()
	})
	return server, stack
}

// listen connects as EventSource does.
func listen(t *testing.T, server *httptest.Server, lastID string) (next func() sse.Event, hangUp func()) {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/events", nil)
	require.NoError(t, err)
	req.Header.Set("Accept", "text/event-stream")
	if lastID != "" {
		req.Header.Set("Last-Event-ID", lastID)
	}
	resp, err := server.Client().Do(req)
	require.NoError(t, err)
	pull, stop := iter.Pull2(sse.Read(resp.Body, nil))
	hangUp = func() { stop(); _ = resp.Body.Close() }
	t.Cleanup(hangUp)
	return func() sse.Event {
		event, err, ok := pull()
		require.NoError(t, err)
		require.True(t, ok, "the stream has ended")
		return event
	}, hangUp
}

func TestCountdownSurvivesAReconnect(t *testing.T) {
	server, _ := start(t)
	next, hangUp := listen(t, server, "")
	endpoint := next()
	require.Equal(t, "endpoint", endpoint.Type)

	resp, err := server.Client().Post(server.URL+endpoint.Data, "application/json",
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"countdown"}`))
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	require.Equal(t, http.StatusAccepted, resp.StatusCode)

	first := next()
	hangUp()
	next, _ = listen(t, server, first.LastEventID)
	steps := []string{first.Data}
	for len(steps) < 4 {
		if event := next(); event.Type == "message" {
			steps = append(steps, event.Data)
		}
	}
	assert.Equal(t, []string{"3", "2", "1", "liftoff"}, steps)
	assert.JSONEq(t, `{"jsonrpc":"2.0","id":1,"result":{}}`, next().Data)
}

func TestAPageThatWasAwayTooLongHearsOfTheLoss(t *testing.T) {
	server, stack := start(t)
	next, hangUp := listen(t, server, "")
	endpoint := next()
	hangUp()
	_, session, _ := strings.Cut(endpoint.Data, "sessionId=")
	for range 3 { // a stream keeps 8 MiB, so only the last two
		require.NoError(t, stack.Send(t.Context(), session, bytes.Repeat([]byte("x"), 3<<20)))
	}

	next, _ = listen(t, server, endpoint.LastEventID)
	event := next()
	for event.Type == "endpoint" {
		event = next()
	}
	assert.Equal(t, "lost", event.Type)
	assert.JSONEq(t, `{"count":1}`, event.Data)
	assert.Contains(t, string(page), `addEventListener("lost"`)
}

func TestPageIsServed(t *testing.T) {
	server, _ := start(t)
	resp, err := server.Client().Get(server.URL)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Contains(t, resp.Header.Get("Content-Type"), "text/html")
	assert.Contains(t, string(body), `new EventSource("/events")`)
}
