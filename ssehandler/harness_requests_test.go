package ssehandler_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
)

// bubble is simulate for a test that may run beside others.
func bubble(t *testing.T, s setup, test func(t *testing.T, c *cluster)) {
	t.Helper()
	t.Parallel()
	simulate(t, s, test)
}

// refusedWith checks a refusal. The id is raw JSON, or "" for none.
func refusedWith(t *testing.T, r *mcptest.Response, status, code int, id, cause string) mcptest.Message {
	t.Helper()
	require.Equal(t, status, r.StatusCode, cause)
	assert.Equal(t, "application/json", r.Header.Get("Content-Type"))
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		assert.NotEmpty(t, r.Header.Get("Retry-After"))
	}
	return failedWith(t, r.Message(), code, id, cause)
}

func failedWith(t *testing.T, message mcptest.Message, code int, id, cause string) mcptest.Message {
	t.Helper()
	require.NotNil(t, message.Error, "the result is %s", message.Result)
	assert.Equal(t, code, message.Error.Code)
	assert.Equal(t, id, string(message.ID))
	assert.Contains(t, message.Error.Message, cause)
	return message
}

func refusedAsUnknown(t *testing.T, r *mcptest.Response) {
	t.Helper()
	refusedWith(t, r, http.StatusNotFound, -32600, "", "session not found")
}

func gets202(t *testing.T, r *mcptest.Response) {
	t.Helper()
	assert.Equal(t, http.StatusAccepted, r.StatusCode)
	assert.Empty(t, r.Text())
}

func stillServes(t *testing.T, in *mcptest.Client) {
	t.Helper()
	assert.JSONEq(t, `{"alive":true}`, string(in.Post(rpc("echo", `{"alive":true}`)).Reply().Result))
}

// inBackground sends a request whose headers will not come until the test has done more.
func inBackground(t *testing.T, client *mcptest.Client, body string) (await func() *mcptest.Response) {
	done := make(chan *mcptest.Response, 1)
	go func() {
		r, _ := client.Try(http.MethodPost, body)
		done <- r
	}()
	return func() *mcptest.Response {
		t.Helper()
		r := receive(t, done)
		require.NotNil(t, r, "the POST failed")
		return r
	}
}

// postAndHangUp sends a request, and returns how to drop its connection before any response.
func postAndHangUp(t *testing.T, client *mcptest.Client, body string) (hangUp func()) {
	ctx, cancel := context.WithCancel(t.Context())
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, client.URL, strings.NewReader(body))
	require.NoError(t, err)
	req.Header = client.Header.Clone()
	go func() {
		if resp, err := client.HTTP.Do(req); err == nil {
			_ = resp.Body.Close()
		}
	}()
	return func() {
		cancel()
		synctest.Wait()
	}
}

// sessionsInStore lists the ids of all stored sessions.
func sessionsInStore(t *testing.T, c *cluster) (ids []string) {
	t.Helper()
	require.NoError(t, c.memory.AppendAll(t.Context(), nil, func(s store.Session) bool {
		ids = append(ids, s.ID)
		return false
	}))
	return ids
}

// sessionOn returns the session as the replica that the client addresses sees it.
func sessionOn(t *testing.T, c *cluster, in *mcptest.Client) backend.Session {
	t.Helper()
	require.Less(t, in.Post(mcptest.Notification("notifications/probe", "{}")).StatusCode, 300)
	probes := c.script.requests("notifications/probe")
	return probes[len(probes)-1].Session
}

// nothingMoreCame checks that a listening stream has no message ahead of a new one.
func nothingMoreCame(t *testing.T, c *cluster, in *mcptest.Client, listening *mcptest.Response) {
	t.Helper()
	synctest.Wait()
	require.NoError(t, c.a.Send(t.Context(), in.SessionID(), []byte(mcptest.Notification("marker", "{}"))))
	assert.Equal(t, "marker", listening.Message().Method)
}

func jsonOnly(client *mcptest.Client) *mcptest.Client {
	return client.With("Accept", "application/json")
}

func returning(result string, err error) backend.HandlerFunc {
	return func(context.Context, *backend.Request) (json.RawMessage, error) { return json.RawMessage(result), err }
}
