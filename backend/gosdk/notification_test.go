package gosdk_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
)

func progressOf(n int) string {
	return mcptest.Notification("notifications/progress", fmt.Sprintf(`{"progressToken":1,"progress":%d}`, n))
}

func statusOf(client *mcptest.Client, body string) int {
	r := client.Post(body)
	r.Text()
	return r.StatusCode
}

// blocker is a server whose progress handler ignores its context, and waits for proceed.
type blocker struct {
	*mcp.Server
	started chan context.Context
	proceed func()
}

func newBlocker(t *testing.T) blocker {
	gate := make(chan struct{})
	b := blocker{started: make(chan context.Context, 1024), proceed: sync.OnceFunc(func() { close(gate) })}
	b.Server = newServer(&mcp.ServerOptions{ProgressNotificationHandler: func(ctx context.Context, _ *mcp.ProgressNotificationServerRequest) {
		b.started <- ctx
		<-gate
	}})
	t.Cleanup(b.proceed)
	return b
}

// countLive returns a middleware that gives each request a context value, and
// a func that counts the values that have not been collected.
func countLive() (func(http.Handler) http.Handler, func() int32) {
	type key struct{}
	var live atomic.Int32
	mark := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			value := new([64]byte)
			live.Add(1)
			runtime.AddCleanup(value, func(n *atomic.Int32) { n.Add(-1) }, &live)
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), key{}, value)))
		})
	}
	return mark, func() int32 {
		runtime.GC()
		return live.Load()
	}
}

func TestTheEndOfASessionFreesTheNotificationsBehindABlockedHandler(t *testing.T) {
	server := newBlocker(t)
	mark, live := countLive()
	client := mcptest.NewClient(t, serve(t, gosdk.New(server.Server), middleware.Options{Auth: mark}).url).Session(streamable)
	for n := range 100 {
		require.Equal(t, http.StatusAccepted, statusOf(client, progressOf(n)))
	}
	ctx := receive(t, server.started)
	require.NoError(t, ctx.Err())
	require.GreaterOrEqual(t, live(), int32(100))

	require.Equal(t, http.StatusNoContent, client.Do(http.MethodDelete, "").StatusCode)
	receive(t, ctx.Done())
	eventually(t, func() bool { return live() < 5 })
	server.proceed()
	eventually(t, func() bool { return len(sessionsOf(server.Server)) == 0 })
	assert.Empty(t, server.started)
}

func TestCancellationsDoNotPileUpBehindABlockedHandler(t *testing.T) {
	server := newBlocker(t)
	mark, live := countLive()
	client := mcptest.NewClient(t, serve(t, gosdk.New(server.Server), middleware.Options{Auth: mark}).url).Session(streamable)
	statusOf(client, progressOf(0))
	receive(t, server.started)
	for range 500 {
		require.Equal(t, http.StatusAccepted, statusOf(client, mcptest.Notification("notifications/cancelled", `{"requestId":1}`)))
	}
	eventually(t, func() bool { return live() < 70 })
}

func TestMiddlewaresSeeTheClientsMessagesInOrderAndNoOthers(t *testing.T) {
	gate, seen := make(chan struct{}), make(chan string, 16)
	server := newServer(&mcp.ServerOptions{InitializedHandler: func(context.Context, *mcp.InitializedRequest) { <-gate }})
	client := wire(t, server).Session(streamable)
	server.AddReceivingMiddleware(watch(func(_ context.Context, method string, _ mcp.Request) {
		if method != "notifications/initialized" { // it may or may not have started by now
			seen <- method
		}
	}))
	statusOf(client, progressOf(1))
	statusOf(client, mcptest.Notification("notifications/roots/list_changed", "{}"))
	close(gate)
	assert.Equal(t, "hello", textOf(t, client.Post(callOf(`"mcpsse-barrier"`, "hello"))))
	for _, method := range []string{"notifications/progress", "notifications/roots/list_changed", "tools/call"} {
		assert.Equal(t, method, receive(t, seen))
	}
	assert.Empty(t, seen)
}

func TestAStatelessNotificationsContextEndsWhenItsClientDisconnects(t *testing.T) {
	server := newBlocker(t)
	client := wire(t, server.Server).With("Mcp-Protocol-Version", stateless, "Mcp-Method", "notifications/progress")
	hangUp := postAside(t, client, progressOf(1))
	ctx := receive(t, server.started)
	require.NoError(t, ctx.Err())
	hangUp()
	receive(t, ctx.Done())
	server.proceed()
	eventually(t, func() bool { return len(sessionsOf(server.Server)) == 0 })
}

// postAside sends a POST without waiting for its answer. The func that it returns disconnects.
func postAside(t *testing.T, client *mcptest.Client, body string) (hangUp func()) {
	ctx, cancel := context.WithCancel(t.Context())
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, client.URL, strings.NewReader(body))
	require.NoError(t, err)
	req.Header = client.Header.Clone()
	go func() {
		if resp, err := client.HTTP.Do(req); err == nil {
			_ = resp.Body.Close()
		}
	}()
	return cancel
}
