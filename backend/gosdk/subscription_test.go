package gosdk_test

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func update(t testing.TB, uri string, servers ...*mcp.Server) {
	t.Helper()
	for _, server := range servers {
		require.NoError(t, server.ResourceUpdated(context.Background(), &mcp.ResourceUpdatedNotificationParams{URI: uri}))
	}
}

func subscriptionOf(t testing.TB, message mcptest.Message) string {
	var params struct {
		Meta map[string]json.RawMessage `json:"_meta"`
	}
	require.NoError(t, json.Unmarshal(message.Params, &params))
	return string(params.Meta[mcp.MetaKeySubscriptionID])
}

func TestClientsHearOfChangedToolsAndResources(t *testing.T) {
	behindBoth(t, generations, func(s *scene) {
		changes, heard, acknowledged := make(chan string, 2), make(chan string, 2), make(chan struct{}, 2)
		server := newLibrary(reportTo(changes))
		server.AddSendingMiddleware(watch(func(_ context.Context, method string, _ mcp.Request) {
			if method == "notifications/subscriptions/acknowledged" {
				acknowledged <- struct{}{}
			}
		}))
		session := s.connect(server, &mcp.ClientOptions{
			ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { heard <- "tools" },
			ResourceUpdatedHandler: func(_ context.Context, req *mcp.ResourceUpdatedNotificationRequest) { heard <- req.Params.URI },
		})
		require.NoError(s, session.Subscribe(patient(s.T), &mcp.SubscribeParams{URI: "doc:1"}))
		assert.Equal(s, "+doc:1", receive(s, changes))
		if s.revision == stateless { // that client does not wait for its two streams
			receive(s, acknowledged)
			receive(s, acknowledged)
		}

		update(s, "doc:2", server)
		update(s, "doc:1", server)
		assert.Equal(s, "doc:1", receive(s, heard))
		addTool(server, "new", hello)
		assert.Equal(s, "tools", receive(s, heard))

		require.NoError(s, session.Unsubscribe(patient(s.T), &mcp.UnsubscribeParams{URI: "doc:1"}))
		assert.Equal(s, "-doc:1", receive(s, changes))
	})
}

func TestListenNamesItsRequestAndEndsWithItsConnection(t *testing.T) {
	behindBoth(t, []string{stateless}, func(s *scene) {
		changes := make(chan string, 2)
		server := newLibrary(reportTo(changes))
		client := mcptest.NewClient(s, s.serve(server))
		for _, id := range []string{`9007199254740993`, `"mine"`} {
			stream := client.Stateless(id, "subscriptions/listen", `{"notifications":{"resourceSubscriptions":["doc:1"]}}`)
			assert.Equal(s, id, subscriptionOf(s, stream.Message()))
			assert.Equal(s, "+doc:1", receive(s, changes))
			update(s, "doc:1", server)
			message := stream.Message()
			assert.Equal(s, "notifications/resources/updated", message.Method)
			assert.Equal(s, id, subscriptionOf(s, message))

			stream.Cut()
			assert.Equal(s, "-doc:1", receive(s, changes))
			eventually(s, func() bool { return len(sessionsOf(server)) == 0 })
		}
	})
}

func TestClosingTheServerSessionEndsAListen(t *testing.T) {
	behindBoth(t, []string{stateless}, func(s *scene) {
		server := newServer(nil)
		stream := mcptest.NewClient(s, s.serve(server)).Stateless("1", "subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
		stream.Message()
		require.NoError(s, sessionsOf(server)[0].Close())
		if !s.native {
			cancelled := stream.Message()
			assert.Equal(s, "notifications/cancelled", cancelled.Method)
			var params struct{ RequestID json.RawMessage }
			require.NoError(s, json.Unmarshal(cancelled.Params, &params))
			assert.Equal(s, "1", string(params.RequestID))
			response := stream.Message()
			require.Nil(s, response.Error)
			assert.Equal(s, "1", subscriptionOf(s, mcptest.Message{Params: response.Result}))
			assert.Contains(s, string(response.Result), `"resultType":"complete"`)
		}
		stream.Text()
	})
}

// The SDK registers a subscription before it acknowledges it.
func TestAChangeThatRacesTheAcknowledgementComesAfterIt(t *testing.T) {
	server, sent := newServer(nil), make(chan struct{})
	server.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if method == "notifications/subscriptions/acknowledged" {
				addTool(server, "new", hello)
				receive(t, sent)
			} else {
				defer close(sent)
			}
			return next(ctx, method, req)
		}
	})
	stream := wire(t, server).Stateless("1", "subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
	for _, method := range []string{"notifications/subscriptions/acknowledged", "notifications/tools/list_changed"} {
		message := stream.Message()
		assert.Equal(t, method, message.Method)
		assert.Equal(t, "1", subscriptionOf(t, message))
	}
}

// Until it has read a request, the SDK takes a connection for an older client's, and tells it of every change.
func TestListenGetsNoChangeThatItDidNotAskFor(t *testing.T) {
	var (
		armed                  atomic.Bool
		server                 *mcp.Server
		due, listening, passed = make(chan struct{}), make(chan struct{}), make(chan struct{})
	)
	prompts := &mcp.ServerCapabilities{Prompts: &mcp.PromptCapabilities{ListChanged: true}}
	server = newServer(&mcp.ServerOptions{Capabilities: prompts, Logger: loggerTo(func(line string) {
		if strings.Contains(line, "server session connected") && armed.Swap(false) {
			addTool(server, "new", hello)
			<-due
		}
	})})
	server.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if method == "notifications/tools/list_changed" {
				close(due)
				<-listening
				defer close(passed)
			}
			return next(ctx, method, req)
		}
	})
	proceed := sync.OnceFunc(func() { close(listening) })
	defer proceed()
	client := wire(t, server)
	armed.Store(true)

	stream := client.Stateless("1", "subscriptions/listen", `{"notifications":{"promptsListChanged":true}}`)
	stream.Message()
	proceed()
	receive(t, passed)
	require.NoError(t, sessionsOf(server)[0].NotifyPromptListChanged(patient(t), nil))
	assert.Equal(t, "notifications/prompts/list_changed", stream.Message().Method)
}
