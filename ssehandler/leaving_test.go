package ssehandler_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
)

func TestShutdownLetsALateCallDeliverAllThatItSent(t *testing.T) {
	t.Parallel()
	eachShutdown(t, func(t *testing.T, c *cluster, shutdown func(context.Context) error) {
		const pages = 6
		page := json.RawMessage(`{"data":"` + strings.Repeat("x", 300<<10) + `"}`)
		c.script.on("late", func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			time.Sleep(10 * time.Second)
			for range pages {
				assert.NoError(t, req.Notify(ctx, "notifications/message", page))
			}
			return nil, nil
		})
		stream := c.a.client.Session(revPriming).Post(rpc("late", "{}"))
		done := beginShutdown(t.Context(), shutdown)
		time.Sleep(11 * time.Second)
		for range pages {
			assert.Equal(t, "notifications/message", stream.Message().Method)
			time.Sleep(3 * time.Second)
		}
		assert.JSONEq(t, "{}", string(stream.Message().Result))
		streamEnds(t, stream)
		assert.NoError(t, receive(t, done))
	})
}

func TestAReplicaThatIsLeavingRefusesWhatItCouldNotServe(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		c.a.Drain()
		assert.Equal(t, http.StatusServiceUnavailable, c.a.client.Stateless("1", "subscriptions/listen", `{"notifications":{}}`).StatusCode)

		stateless, note := c.a.client.With("Mcp-Protocol-Version", "2026-07-28"), mcptest.Notification("notifications/note", "{}")
		assert.Equal(t, http.StatusAccepted, stateless.Post(note).StatusCode)
		require.NoError(t, c.a.Shutdown(t.Context()))
		assert.Equal(t, http.StatusServiceUnavailable, stateless.Post(note).StatusCode)
		assert.Len(t, c.script.requests("notifications/note"), 1)
	})
}

func TestNotificationsWhoseClientHasLeftCountAgainstTheLimit(t *testing.T) {
	t.Parallel()
	simulate(t, setup{Options: ssehandler.Options{MaxSessionCalls: 1}}, func(t *testing.T, c *cluster) {
		session, note := c.a.client.Session(revPlain), mcptest.Notification("notifications/note", "{}")
		hangUp := postAndHangUp(t, session, mcptest.Notification("hold", "{}"))
		held := c.script.held(t)
		hangUp()
		assert.Equal(t, http.StatusTooManyRequests, session.Post(note).StatusCode)
		assert.Equal(t, http.StatusAccepted, session.Post(mcptest.Notification("notifications/cancelled", `{"requestId":1}`)).StatusCode)

		held.release()
		synctest.Wait()
		assert.Equal(t, http.StatusAccepted, session.Post(note).StatusCode)
	})
}
