package gosdk_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
)

func TestNotificationsBehindABlockedHandlerAreRefusedAtTheLimit(t *testing.T) {
	const limit = 256 // the default of MaxSessionCalls
	server := newBlocker(t)
	client := wire(t, server.Server).Session(streamable)
	ask(t, client, "ping", "{}") // notifications/initialized no longer counts after this
	statuses := map[int]int{}
	for n := range 5001 {
		statuses[statusOf(client, progressOf(n))]++
	}
	assert.Equal(t, map[int]int{http.StatusAccepted: limit, http.StatusTooManyRequests: 5001 - limit}, statuses)
	assert.Contains(t, client.Post(progressOf(0)).Text(), "MaxSessionCalls")

	server.proceed()
	ask(t, client, "ping", "{}")
	assert.Len(t, server.started, limit)
	assert.Equal(t, http.StatusAccepted, statusOf(client, progressOf(0)))
}

func TestNotificationsThatTheSDKDropsDoNotUseUpTheLimit(t *testing.T) {
	options := middleware.Options{Core: ssehandler.Options{MaxSessionCalls: 1}}
	client := mcptest.NewClient(t, serve(t, gosdk.New(newServer(nil)), options).url).Session(streamable)
	for _, body := range []string{
		mcptest.Notification("notifications/unheard-of", "{}"),
		mcptest.Notification("notifications/progress", `{"progress":"much"}`),
		`{"jsonrpc":"2.0","method":"notifications/progress"}`,
		mcptest.Notification("notifications/cancelled", `{"requestId":1,"reason":5}`),
		progressOf(1),
	} {
		// Nothing else is sent meanwhile, so no later message can be what frees the place.
		eventually(t, func() bool { return statusOf(client, body) == http.StatusAccepted })
	}
}

func TestNotificationsWithoutASessionAreRefusedAtTheLimit(t *testing.T) {
	for _, revision := range []string{stateless, streamable} {
		t.Run(revision, func(t *testing.T) {
			server := newBlocker(t)
			defer server.proceed()
			options := middleware.Options{Core: ssehandler.Options{MaxStatelessCalls: 3, Sessionless: true}}
			client := mcptest.NewClient(t, serve(t, gosdk.New(server.Server), options).url).
				With("Mcp-Protocol-Version", revision, "Mcp-Method", "notifications/progress")
			for n := range 3 {
				hangUp := postAside(t, client, progressOf(n))
				ctx := receive(t, server.started)
				hangUp()
				receive(t, ctx.Done())
			}
			require.Equal(t, http.StatusServiceUnavailable, statusOf(client, progressOf(3)))

			server.proceed()
			eventually(t, func() bool { return statusOf(client, progressOf(4)) == http.StatusAccepted })
			eventually(t, func() bool { return len(sessionsOf(server.Server)) == 0 })
		})
	}
}
