package gosdk_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
)

func serveSessionless(t *testing.T, server *mcp.Server) string {
	return serve(t, gosdk.New(server), middleware.Options{Core: ssehandler.Options{Sessionless: true}}).url
}

// withoutSessions runs a scenario behind Sessionless, and behind the SDK's Stateless.
func withoutSessions(t *testing.T, scenario func(s *scene, serve func(*mcp.Server) string)) {
	behindBoth(t, withSessions[1:], func(s *scene) {
		scenario(s, func(server *mcp.Server) string {
			if s.native {
				return (&scene{T: s.T, revision: stateless, native: true}).serve(server)
			}
			return serveSessionless(s.T, server)
		})
	})
}

func TestSessionlessRunsInitializedHandlerOnceForAClient(t *testing.T) {
	withoutSessions(t, func(s *scene, serve func(*mcp.Server) string) {
		server, initialized := keeping()
		session := s.dial(serve(server), newClient(nil))
		for range 3 {
			assert.Equal(s, "hello", s.call(session, "hello"))
		}
		assert.Empty(s, session.ID())
		assert.Equal(s, s.revision, session.InitializeResult().ProtocolVersion)
		eventually(s, func() bool { return len(sessionsOf(server)) == 0 })
		if !s.native { // the SDK's handler may close before it gets to the notification
			assert.Len(s, initialized, 1)
		}
	})
}

func TestSessionlessHandlesANotificationBeforeItIsAccepted(t *testing.T) {
	var heard atomic.Int32
	server := newServer(&mcp.ServerOptions{ProgressNotificationHandler: func(ctx context.Context, _ *mcp.ProgressNotificationServerRequest) {
		assert.NoError(t, ctx.Err())
		heard.Add(1)
	}})
	client := mcptest.NewClient(t, serveSessionless(t, server))
	for n := range 50 {
		require.Equal(t, http.StatusAccepted, statusOf(client, progressOf(n)))
		require.EqualValues(t, n+1, heard.Load())
	}
	assert.Equal(t, http.StatusAccepted, statusOf(client, mcptest.Notification("notifications/unheard-of", "{}")))
	eventually(t, func() bool { return len(sessionsOf(server)) == 0 })
}

func TestSessionlessFailsARequestToTheClientAtOnce(t *testing.T) {
	server := newServer(nil)
	addTool(server, "elicit", func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
		_, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: "who?"})
		return "", err
	})
	addTool(server, "ping", func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
		return "", req.Session.Ping(ctx, nil)
	})
	client := mcptest.NewClient(t, serveSessionless(t, server)).With("Mcp-Protocol-Version", streamable)
	for tool, cause := range map[string]string{"elicit": "does not support elicitation", "ping": "cannot make requests"} {
		failure := client.Post(callOf("1", tool)).Message().Error
		require.NotNil(t, failure, tool)
		assert.Contains(t, failure.Message, cause)
	}
}

func TestSessionlessStreamsLogsAheadOfTheResult(t *testing.T) {
	withoutSessions(t, func(s *scene, serve func(*mcp.Server) string) {
		server := newServer(nil)
		addTool(server, "log", logTwice)
		r := mcptest.NewClient(s, serve(server)).With("Mcp-Protocol-Version", s.revision).Post(callOf("1", "log"))
		assert.Equal(s, "notifications/message", r.Message().Method)
		assert.Nil(s, r.Reply().Error)
	})
}

func TestSessionlessCallOutlastsTheServersKeepAlive(t *testing.T) {
	pinged := make(chan struct{})
	server := newServer(&mcp.ServerOptions{KeepAlive: 20 * time.Millisecond})
	server.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			if method == "ping" && strings.Contains(err.Error(), "without a session") {
				close(pinged)
			}
			return result, err
		}
	})
	addTool(server, "wait", func(context.Context, *mcp.CallToolRequest) (string, error) {
		receive(t, pinged)
		return "waited", nil
	})
	assert.Equal(t, "waited", textOf(t, mcptest.NewClient(t, serveSessionless(t, server)).Post(callOf("1", "wait"))))
}
