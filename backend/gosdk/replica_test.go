package gosdk_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
)

func newStore(t *testing.T) store.Store {
	memory, err := store.NewMemory(store.MemoryOptions{})
	require.NoError(t, err)
	return memory
}

func replicas(t *testing.T, first, second *mcp.Server) (a, b endpoint) {
	options := middleware.Options{Core: ssehandler.Options{Store: newStore(t)}}
	return serve(t, gosdk.New(first), options), serve(t, gosdk.New(second), options)
}

// ask sends a request that must succeed.
func ask(t testing.TB, client *mcptest.Client, method, params string) {
	t.Helper()
	require.Nil(t, client.Post(mcptest.Request("1", method, params)).Reply().Error)
}

// drain returns the methods of all that has been put on a listening stream.
func drain(t *testing.T, e endpoint, client *mcptest.Client, stream *mcptest.Response) (methods []string) {
	t.Helper()
	require.NoError(t, e.Send(patient(t), client.SessionID(), []byte(mcptest.Notification("end", "{}"))))
	for message := stream.Message(); message.Method != "end"; message = stream.Message() {
		methods = append(methods, message.Method)
	}
	return methods
}

func TestAnotherReplicaKnowsWhatTheClientSaidInInitialize(t *testing.T) {
	for name, members := range map[string]string{
		"everything": `"clientInfo":{"name":"ada","version":"2"},"_meta":{"n":1},
			"capabilities":{"roots":{"listChanged":true},"sampling":{},"elicitation":{"url":{}},"experimental":{"x":{"y":[1]}}}`,
		"plain roots":     `"capabilities":{"roots":{}}`,
		"null roots":      `"capabilities":{"roots":null}`,
		"no roots":        `"capabilities":{}`,
		"no capabilities": `"clientInfo":{"name":"ada"}`,
		"other spellings": `"capabilities":{"roots":{},"Sampling":{}},"Capabilities":null,"CLIENTINFO":5`,
	} {
		t.Run(name, func(t *testing.T) {
			first, second := newServer(nil), newServer(nil)
			a, b := replicas(t, first, second)
			client := mcptest.NewClient(t, a.url)
			r := client.Post(mcptest.Request("0", "initialize", `{"protocolVersion":"2025-06-18",`+members+`}`))
			require.Nil(t, r.Reply().Error)
			client = client.With("Mcp-Session-Id", r.Header.Get("Mcp-Session-Id"))

			assert.Equal(t, "hello", textOf(t, client.At(b.url).Post(callOf("1", "hello"))))
			original, restored := sessionsOf(first)[0], sessionsOf(second)[0]
			assert.Equal(t, original.InitializeParams(), restored.InitializeParams())
			assert.Equal(t, client.SessionID(), restored.ID())
		})
	}
}

func TestInitializedHandlerRunsOnOneReplica(t *testing.T) {
	first, onFirst := keeping()
	second, onSecond := keeping()
	a, b := replicas(t, first, second)
	client := mcptest.NewClient(t, a.url)
	client = client.With("Mcp-Session-Id", client.Post(mcptest.Initialize(streamable)).Header.Get("Mcp-Session-Id"))
	for _, url := range []string{b.url, a.url, b.url} {
		client.At(url).Post(mcptest.Notification("notifications/initialized", "{}"))
		ask(t, client.At(url), "ping", "{}")
	}
	assert.Empty(t, onFirst)
	assert.Len(t, onSecond, 1)
}

func TestTheLogLevelFollowsTheSession(t *testing.T) {
	first, second := newServer(nil), newServer(nil)
	addTool(first, "log", logTwice)
	addTool(second, "log", logTwice)
	a, b := replicas(t, first, second)
	onA := mcptest.NewClient(t, a.url).Session(streamable)
	onB := onA.At(b.url)
	logs := func(client *mcptest.Client) (n int) {
		for r := client.Post(callOf("1", "log")); r.Message().Method != ""; {
			n++
		}
		return n
	}

	ask(t, onA, "logging/setLevel", `{"level":"error"}`)
	assert.Equal(t, 1, logs(onB), "restored")
	ask(t, onA, "logging/setLevel", `{"level":"debug"}`)
	assert.Equal(t, 2, logs(onB), "re-applied")
	ask(t, onB, "logging/setLevel", `{"level":"emergency"}`)
	assert.Zero(t, logs(onB))
	assert.Zero(t, logs(onA), "re-applied where it was first set")
}

func TestSubscriptionsFollowTheSessionUnseenByMiddlewares(t *testing.T) {
	changes, seen := make(chan string, 8), make(chan string, 8)
	first := newLibrary(reportTo(make(chan string, 8)))
	second := newLibrary(func(change string, extra *mcp.RequestExtra) error {
		changes <- change + " for " + extra.TokenInfo.UserID
		return nil
	})
	second.AddReceivingMiddleware(watch(func(_ context.Context, method string, _ mcp.Request) { seen <- method }))
	options := middleware.Options{Auth: bearer, Core: ssehandler.Options{Store: newStore(t)}}
	a, b := serve(t, gosdk.New(first), options), serve(t, gosdk.New(second), options)
	client := mcptest.NewClient(t, a.url).With("Authorization", "Bearer ada").Session(streamable)

	ask(t, client, "resources/subscribe", `{"uri":"doc:1"}`)
	stream := client.At(b.url).Get()
	assert.Equal(t, "+doc:1 for ada", receive(t, changes))

	// The second replica gets no further request: it hears through the store.
	ask(t, client, "resources/subscribe", `{"uri":"doc:2"}`)
	assert.Equal(t, "+doc:2 for ada", receive(t, changes))
	ask(t, client, "resources/unsubscribe", `{"uri":"doc:1"}`)
	assert.Equal(t, "-doc:1 for ada", receive(t, changes))
	assert.Empty(t, seen)

	ask(t, client.At(b.url), "ping", "{}") // waits until the SDK has taken the last change
	update(t, "doc:1", first, second)
	update(t, "doc:2", first, second)
	assert.Contains(t, string(stream.Message().Params), "doc:2")
	assert.Empty(t, drain(t, a, client, stream))
	assert.Empty(t, changes)
}

func TestASubscriptionMadeWhileAReplicaTakesUpTheSessionIsNotMissed(t *testing.T) {
	changes, proceed := make(chan string, 2), make(chan struct{})
	second := newLibrary(func(change string, _ *mcp.RequestExtra) error {
		changes <- change
		<-proceed
		return nil
	})
	a, b := replicas(t, newLibrary(reportTo(make(chan string, 2))), second)
	client := mcptest.NewClient(t, a.url).Session(streamable)
	ask(t, client, "resources/subscribe", `{"uri":"doc:1"}`)

	opened := make(chan error, 1)
	go func() {
		_, err := client.At(b.url).Try(http.MethodGet, "")
		opened <- err
	}()
	assert.Equal(t, "+doc:1", receive(t, changes))
	ask(t, client, "resources/subscribe", `{"uri":"doc:2"}`)
	close(proceed)
	require.NoError(t, receive(t, opened))
	assert.Equal(t, "+doc:2", receive(t, changes))
}

func TestARefusedSubscriptionIsNotRestored(t *testing.T) {
	changes := make(chan string, 1)
	a, b := replicas(t, newLibrary(func(string, *mcp.RequestExtra) error { return errors.New("no") }), newLibrary(reportTo(changes)))
	client := mcptest.NewClient(t, a.url).Session(streamable)
	require.NotNil(t, client.Post(mcptest.Request("1", "resources/subscribe", `{"uri":"doc:1"}`)).Reply().Error)
	ask(t, client.At(b.url), "ping", "{}")
	assert.Empty(t, changes)
}

func TestAWrapperThatEndsTheContextEarlyUndoesNoSubscription(t *testing.T) {
	changes := make(chan string, 64)
	wrap := func(next backend.Handler) backend.Handler {
		return backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			own, cancel := context.WithCancel(ctx)
			result, err := next.Handle(own, req)
			cancel()
			if req.Method == "resources/subscribe" { // a request that comes before the change is recorded
				ping := *req
				ping.Method, ping.Params = "ping", nil
				for range 10 {
					_, _ = next.Handle(ctx, &ping)
				}
			}
			return result, err
		})
	}
	e := serve(t, gosdk.New(newLibrary(reportTo(changes))), middleware.Options{Core: ssehandler.Options{Wrap: wrap}})
	client := mcptest.NewClient(t, e.url).Session(streamable)
	ask(t, client, "resources/subscribe", `{"uri":"doc:1"}`)
	ask(t, client, "ping", "{}")
	assert.Equal(t, "+doc:1", receive(t, changes))
	assert.Empty(t, changes)
}

func TestGetOnOneReplicaAndInitializeOnAnother(t *testing.T) {
	for _, early := range []string{"nothing", "ping"} {
		t.Run("after "+early, func(t *testing.T) {
			changes := make(chan string, 1)
			first, second := newLibrary(reportTo(changes)), newLibrary(reportTo(make(chan string, 1)))
			a, b := replicas(t, first, second)
			onA, stream := mcptest.NewClient(t, a.url).GetFirst()
			onB := onA.At(b.url)
			if early == "ping" { // gives the first replica a connection that has not initialized
				onA.Post(mcptest.Request("1", "ping", "{}"))
				require.Nil(t, stream.Reply().Error)
			}
			onB.Post(mcptest.Initialize(httpSSE))
			require.Nil(t, stream.Reply().Error)
			onB.Post(mcptest.Notification("notifications/initialized", "{}"))
			onB.Post(mcptest.Request("2", "resources/subscribe", `{"uri":"doc:1"}`))
			require.Nil(t, stream.Reply().Error)
			assert.Equal(t, "+doc:1", receive(t, changes))

			onA.Post(callOf("3", "hello"))
			assert.Equal(t, "hello", textOf(t, stream))
			update(t, "doc:1", first, second)
			assert.Equal(t, []string{"notifications/resources/updated"}, drain(t, a, onA, stream))
			eventually(t, func() bool { return len(sessionsOf(first)) == 1 })
		})
	}
}

func TestOneChangeOnEveryReplicaReachesTheClientOnce(t *testing.T) {
	var sent atomic.Int32
	servers := []*mcp.Server{newServer(nil), newServer(nil)}
	for _, server := range servers {
		server.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				defer sent.Add(1)
				return next(ctx, method, req)
			}
		})
	}
	a, b := replicas(t, servers[0], servers[1])
	client := mcptest.NewClient(t, a.url).Session(streamable)
	for _, listener := range []endpoint{b, a} {
		stream := client.At(listener.url).Get()
		sent.Store(0)
		for _, server := range servers {
			addTool(server, "new", hello)
		}
		eventually(t, func() bool { return sent.Load() == 2 })
		assert.Equal(t, []string{"notifications/tools/list_changed"}, drain(t, a, client, stream))
		require.NoError(t, a.Close(patient(t), client.SessionID()))
		stream.Text()
	}
}

func TestAnAnswerComesBackThroughAnotherReplica(t *testing.T) {
	first := newServer(nil)
	addTool(first, "ask", func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
		answer, err := req.Session.Elicit(ctx, question())
		if err != nil {
			return "", err
		}
		return answer.Action, nil
	})
	a, b := replicas(t, first, newServer(nil))
	client := mcptest.NewClient(t, a.url).Session(streamable)
	r := client.Post(callOf("1", "ask"))
	client.At(b.url).Post(`{"jsonrpc":"2.0","id":` + string(r.Message().ID) + `,"result":{"action":"cancel"}}`)
	assert.Equal(t, "cancel", textOf(t, r))
}

func TestShutdownLeavesTheSessionToAnotherReplica(t *testing.T) {
	first, sessions := keeping()
	a, b := replicas(t, first, newServer(nil))
	client := mcptest.NewClient(t, a.url).Session(streamable)
	kept := receive(t, sessions)
	require.NoError(t, a.Shutdown(patient(t)))
	awaitClosed(t, kept)
	assert.Equal(t, "hello", textOf(t, client.At(b.url).Post(callOf("1", "hello"))))
}

func TestClosingTheServerSessionOnOneReplicaClosesItOnAll(t *testing.T) {
	first, sessions := keeping()
	second := newServer(nil)
	a, b := replicas(t, first, second)
	client := mcptest.NewClient(t, a.url).Session(streamable)
	kept := receive(t, sessions)
	ask(t, client.At(b.url), "ping", "{}")
	require.NoError(t, sessionsOf(second)[0].Close())
	awaitClosed(t, kept)
	awaitGone(t, client)
}
