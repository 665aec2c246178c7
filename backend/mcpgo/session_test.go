package mcpgo_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend/mcpgo"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
)

// newWatchedServer reports what its hooks hear. It gives each session a tool, a resource and a template of its own.
func newWatchedServer(t *testing.T) (*server.MCPServer, <-chan string) {
	hooks, heard := &server.Hooks{}, make(chan string, 10)
	s := newServer(server.WithHooks(hooks))
	hooks.AddOnRegisterSession(func(_ context.Context, session server.ClientSession) {
		heard <- "register " + session.(server.SessionWithClientInfo).GetClientInfo().Name
		assert.NoError(t, s.AddSessionTool(session.SessionID(), mcp.NewTool("mine"), describeSession))
		assert.NoError(t, s.AddSessionResource(session.SessionID(), mcp.NewResource("test://mine", "mine"), readNothing))
		assert.NoError(t, s.AddSessionResourceTemplate(session.SessionID(), mcp.NewResourceTemplate("test://mine/{id}", "mine"), readNothing))
	})
	hooks.AddAfterSubscribe(func(_ context.Context, _ any, req *mcp.SubscribeRequest, _ *mcp.EmptyResult) {
		heard <- "subscribe " + req.Params.URI
	})
	hooks.AddOnUnregisterSession(func(context.Context, server.ClientSession) { heard <- "unregister" })
	return s, heard
}

func describeSession(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	session := server.ClientSessionFromContext(ctx)
	return mcp.NewToolResultText(fmt.Sprintf("%s, elicits %t, subscribed %t", server.RequestProtocolVersion(ctx),
		session.(server.SessionWithClientInfo).GetClientCapabilities().Elicitation != nil,
		session.(server.SessionWithResourceSubscriptions).IsSubscribedToResource("test://a"))), nil
}

func TestTheHooksOfEachReplicaHearOfASession(t *testing.T) {
	shared, err := store.NewMemory(store.MemoryOptions{})
	require.NoError(t, err)
	options := middleware.Options{Core: ssehandler.Options{Store: shared}}
	home, heardAtHome := newWatchedServer(t)
	away, heardAway := newWatchedServer(t)
	client := serveWith(t, mcpgo.New(home), options).Session("2025-06-18")
	require.Nil(t, client.Post(mcptest.Request("1", "resources/subscribe", `{"uri":"test://a"}`)).Reply().Error)

	moved := client.At(serveWith(t, mcpgo.New(away), options).URL)
	assert.Equal(t, "2025-06-18, elicits true, subscribed true", textOf(t, callTool(moved, "mine", "{}").Reply()))
	for _, uri := range []string{"test://mine", "test://mine/1"} {
		assert.Nil(t, moved.Post(mcptest.Request("1", "resources/read", fmt.Sprintf(`{"uri":%q}`, uri))).Reply().Error, uri)
	}
	moved.Do(http.MethodDelete, "")
	for _, heard := range []<-chan string{heardAtHome, heardAway} {
		for _, want := range []string{"register mcptest", "subscribe test://a", "unregister"} {
			assert.Equal(t, want, receive(t, heard))
		}
	}
}

func TestAnHTTPSSESessionIsRegisteredWhenItOpens(t *testing.T) {
	s, heard := newWatchedServer(t)
	client, stream := serve(t, s).GetFirst()
	assert.Equal(t, "register ", receive(t, heard))
	client.Post(mcptest.Initialize("2024-11-05"))
	require.Nil(t, stream.Message().Error)
	callTool(client, "mine", "{}")
	assert.Equal(t, "2024-11-05, elicits true, subscribed false", textOf(t, stream.Message()))
}

func TestInitializeChoosesARevisionThatTheStackServes(t *testing.T) {
	client := serveWith(t, mcpgo.New(newServer()), middleware.Options{Core: ssehandler.Options{Revisions: []string{"2025-06-18"}}})
	assert.Contains(t, string(client.Post(mcptest.Initialize(revision)).Reply().Result), `"protocolVersion":"2025-06-18"`)
}

func TestOneCallSessionsReportProgressAndCannotCancelEachOther(t *testing.T) {
	client := serveWith(t, mcpgo.New(newServer()), middleware.Options{Core: ssehandler.Options{Sessionless: true}})
	require.Nil(t, client.Post(mcptest.Initialize(revision)).Reply().Error)
	client = client.With("Mcp-Protocol-Version", revision)
	waiting := callTool(client, "wait", `{"text":"spared"}`)
	require.Equal(t, "notifications/progress", waiting.Message().Method)

	client.Post(mcptest.Notification("notifications/cancelled", `{"requestId":1}`))
	assert.NotNil(t, callTool(client, "ask", `{"method":"roots/list"}`).Reply().Error)
	assert.Equal(t, "done", textOf(t, callTool(client, "release", "{}").Reply()))
	assert.Equal(t, "spared", textOf(t, waiting.Reply()))
}

func TestAPanicFailsOneCallAndFreesItsID(t *testing.T) {
	s := newServer()
	addTool(s, "panic", func(ctx context.Context, req mcp.CallToolRequest) (string, error) {
		panic(report(ctx, req, 1) == nil)
	})
	client := serve(t, s).Session(revision)
	failure := callTool(client, "panic", "{}").Reply().Error
	require.NotNil(t, failure)
	assert.Equal(t, mcp.INTERNAL_ERROR, failure.Code)
	assert.Equal(t, "done", textOf(t, callTool(client, "progress", "{}").Reply()))
}

func TestErrorsHaveTheirData(t *testing.T) {
	s := newServer()
	addTool(s, "sign_in", func(context.Context, mcp.CallToolRequest) (string, error) {
		return "", mcp.URLElicitationRequiredError{Elicitations: []mcp.ElicitationParams{{Message: "Sign in."}}}
	})
	client := serve(t, s).Session(revision)
	failure := callTool(client, "sign_in", "{}").Reply().Error
	require.NotNil(t, failure)
	assert.JSONEq(t, `{"elicitations":[{"message":"Sign in."}]}`, string(failure.Data))

	failure = client.Post(mcptest.Request("1", "resources/read", `{"uri":"test://none"}`)).Reply().Error
	require.NotNil(t, failure)
	assert.JSONEq(t, `{"uri":"test://none"}`, string(failure.Data))
}
