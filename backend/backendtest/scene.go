package backendtest

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
)

// scene is one check: replicas that share a store, and clients of one revision.
type scene struct {
	*testing.T
	revision   string
	newBackend func(*testing.T) backend.Handler
	store      store.Store
	home       replica
	lastID     int
}

type replica struct {
	backend backend.Handler
	stack   *middleware.Stack
	url     string
}

func newScene(t *testing.T, revision string, newBackend func(*testing.T) backend.Handler) *scene {
	memory, err := store.NewMemory(store.MemoryOptions{})
	require.NoError(t, err)
	s := &scene{T: t, revision: revision, newBackend: newBackend, store: memory}
	s.home = s.startReplica()
	return s
}

func (s *scene) startReplica() replica {
	web := httptest.NewUnstartedServer(nil)
	s.Cleanup(web.Close)
	r := replica{backend: s.newBackend(s.T), url: "http://" + web.Listener.Addr().String()}
	core := ssehandler.Options{Store: s.store, Advertise: r.url}
	var err error
	r.stack, err = middleware.New(r.backend, middleware.Options{Core: core, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(s, err)
	web.Config.Handler = r.stack
	web.Start()
	s.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), mcptest.Patience)
		defer cancel()
		if s.Failed() {
			cancel() // A failed check may have left calls running.
		}
		if err := r.stack.Shutdown(ctx); !s.Failed() {
			assert.NoError(s, err, "a call has not ended, or the backend has not shut down")
		}
	})
	return r
}

// connect returns a new client of the first replica, in a session if the revision has them.
func (s *scene) connect() *mcptest.Client {
	client := mcptest.NewClient(s, s.home.url)
	if s.revision == statelessRevision {
		return client
	}
	r := client.Post(mcptest.Request("0", "initialize", `{"protocolVersion":"`+s.revision+
		`","capabilities":{"elicitation":{},"sampling":{},"roots":{}},"clientInfo":{"name":"backendtest","version":"1"}}`))
	require.Nil(s, r.Reply().Error)
	client = client.With("Mcp-Session-Id", r.Header.Get("Mcp-Session-Id"), "Mcp-Protocol-Version", s.revision)
	s.post(client, mcptest.Notification("notifications/initialized", "{}"))
	return client
}

// post sends a notification or an answer.
func (s *scene) post(client *mcptest.Client, body string) {
	s.Helper()
	require.Equal(s, http.StatusAccepted, client.Post(body).StatusCode)
}

func (s *scene) nextID() string {
	s.lastID++
	return strconv.Itoa(s.lastID)
}

func (s *scene) request(client *mcptest.Client, id, method, params string) *mcptest.Response {
	s.Helper()
	if s.revision == statelessRevision {
		return client.Stateless(id, method, params)
	}
	return client.Post(mcptest.Request(id, method, params))
}

// set sends a request that must succeed.
func (s *scene) set(client *mcptest.Client, method, params string) {
	s.Helper()
	require.Nil(s, s.request(client, s.nextID(), method, params).Reply().Error, method)
}

// start calls a tool with its id for a progress token.
func (s *scene) start(client *mcptest.Client, id, tool, arguments string) *mcptest.Response {
	s.Helper()
	return s.request(client, id, "tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s,"_meta":{"progressToken":%s}}`, tool, arguments, id))
}

// call returns the text that a tool answers with.
func (s *scene) call(client *mcptest.Client, tool, arguments string) string {
	s.Helper()
	return s.text(s.start(client, s.nextID(), tool, arguments).Reply())
}

func (s *scene) text(reply mcptest.Message) string {
	s.Helper()
	require.Empty(s, reply.Method, "the result was due")
	require.Nil(s, reply.Error)
	var result struct{ Content []struct{ Text string } }
	require.NoError(s, json.Unmarshal(reply.Result, &result))
	require.Len(s, result.Content, 1)
	return result.Content[0].Text
}

// notification has the params of all the notifications that are checked.
type notification struct {
	ProgressToken json.RawMessage
	Progress      float64
	Level, URI    string
	Meta          struct {
		SubscriptionID json.RawMessage `json:"io.modelcontextprotocol/subscriptionId"`
	} `json:"_meta"`
}

// decode requires a notification with that method, and returns its params.
func (s *scene) decode(message mcptest.Message, method string) (params notification) {
	s.Helper()
	require.Equal(s, method, message.Method)
	if message.Params != nil {
		require.NoError(s, json.Unmarshal(message.Params, &params))
	}
	return params
}

// startWaiting returns once a call of the tool wait is running.
func (s *scene) startWaiting(client *mcptest.Client, id, text string) *mcptest.Response {
	s.Helper()
	r := s.start(client, id, "wait", fmt.Sprintf(`{"text":%q}`, text))
	require.Equal(s, id, string(s.decode(r.Message(), "notifications/progress").ProgressToken))
	return r
}

// requireWaiting returns once the server has that many calls of the tool wait.
func (s *scene) requireWaiting(client *mcptest.Client, want string) {
	s.Helper()
	deadline := time.Now().Add(mcptest.Patience)
	for s.call(client, "waiting", "{}") != want {
		require.True(s, time.Now().Before(deadline), "the number of running wait calls has not become %s", want)
		time.Sleep(5 * time.Millisecond)
	}
}
