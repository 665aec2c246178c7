package gosdk_test

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
)

// defaultLog returns what goes to [slog.Default] until the test ends.
func defaultLog(t *testing.T) <-chan string {
	logged := make(chan string, 16)
	logger, writer, flags := slog.Default(), log.Writer(), log.Flags()
	t.Cleanup(func() {
		slog.SetDefault(logger)
		log.SetOutput(writer)
		log.SetFlags(flags)
	})
	slog.SetDefault(loggerTo(func(line string) { logged <- line }))
	return logged
}

func TestAPanicFailsOneCallAndIsLogged(t *testing.T) {
	behindStack(t, generations, func(s *scene) {
		server := newServer(nil)
		addTool(server, "tool", func(context.Context, *mcp.CallToolRequest) (string, error) { panic("secret of the tool") })
		server.AddReceivingMiddleware(watch(func(_ context.Context, _ string, req mcp.Request) {
			if call, ok := req.(*mcp.CallToolRequest); ok && call.Params.Name == "middleware" {
				panic("secret of the middleware")
			}
		}))
		logged := make(chan string, 16)
		e := serve(s.T, gosdk.New(server), middleware.Options{Logger: loggerTo(func(line string) { logged <- line })})
		session := s.dial(e.url, newClient(nil))
		for _, name := range []string{"tool", "middleware"} {
			_, err := session.CallTool(patient(s.T), &mcp.CallToolParams{Name: name})
			failure, ok := errors.AsType[*jsonrpc.Error](err)
			require.True(s, ok, err)
			assert.EqualValues(s, jsonrpc.CodeInternalError, failure.Code)
			assert.NotContains(s, failure.Message, "secret")
			line := receive(s, logged)
			assert.Contains(s, line, "secret of the "+name)
			assert.Contains(s, line, "panic_test.go")
		}
		assert.Equal(s, "hello", s.call(session, "hello"))
	})
}

func TestAPanicInANotificationsHandlerIsLoggedAndTheSessionGoesOn(t *testing.T) {
	behindStack(t, withSessions, func(s *scene) {
		logged := defaultLog(s.T)
		session := s.connect(newServer(&mcp.ServerOptions{
			InitializedHandler: func(context.Context, *mcp.InitializedRequest) { panic("in the handler") },
		}), nil)
		assert.Equal(s, "hello", s.call(session, "hello"))
		assert.Contains(s, receive(s, logged), "in the handler")
	})
}

func TestAPanicAfterCancellationIsLogged(t *testing.T) {
	logged := defaultLog(t)
	server := newServer(nil)
	addTool(server, "wait", func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
		_ = req.Session.NotifyProgress(ctx, progress(1))
		<-ctx.Done()
		panic("in the clean-up")
	})
	client := wire(t, server).Session(streamable)
	client.Post(callOf("1", "wait")).Message()
	client.Post(mcptest.Notification("notifications/cancelled", `{"requestId":1}`))
	assert.Contains(t, receive(t, logged), "in the clean-up")
}

func TestAPanicInARestoredSubscriptionIsLogged(t *testing.T) {
	logged := defaultLog(t)
	a, b := replicas(t, newLibrary(reportTo(make(chan string, 1))), newLibrary(func(string, *mcp.RequestExtra) error { panic("on the other") }))
	client := mcptest.NewClient(t, a.url).Session(streamable)
	ask(t, client, "resources/subscribe", `{"uri":"doc:1"}`)
	assert.Equal(t, "hello", textOf(t, client.At(b.url).Post(callOf("1", "hello"))))
	assert.Contains(t, receive(t, logged), "on the other")
}
