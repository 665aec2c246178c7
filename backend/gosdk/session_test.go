package gosdk_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
)

// keeping returns a server that hands over each session when it has initialized.
func keeping() (*mcp.Server, <-chan *mcp.ServerSession) {
	kept := make(chan *mcp.ServerSession, 4)
	return newServer(&mcp.ServerOptions{
		InitializedHandler: func(_ context.Context, req *mcp.InitializedRequest) { kept <- req.Session },
	}), kept
}

func awaitClosed(t testing.TB, session *mcp.ServerSession) {
	t.Helper()
	closed := make(chan error, 1)
	go func() { closed <- session.Wait() }()
	require.NoError(t, receive(t, closed))
}

func awaitGone(t testing.TB, client *mcptest.Client) {
	t.Helper()
	eventually(t, func() bool {
		r, err := client.Try(http.MethodPost, callOf("1", "hello"))
		if err != nil {
			return false
		}
		defer r.Cut()
		return r.StatusCode == http.StatusNotFound
	})
}

func TestAKeptSessionReachesItsClientOutsideAnyCall(t *testing.T) {
	behindBoth(t, withSessions, func(s *scene) {
		server, sessions := keeping()
		seen := make(chan *mcp.ServerSession, 1)
		addTool(server, "see", func(_ context.Context, req *mcp.CallToolRequest) (string, error) {
			seen <- req.Session
			return "seen", nil
		})
		heard := make(chan float64, 1)
		client := s.connect(server, progressTo(heard))
		kept := receive(s, sessions)
		s.call(client, "see")
		assert.Same(s, kept, receive(s, seen))
		assert.Empty(s, sessions, "InitializedHandler runs once")
		require.Len(s, sessionsOf(server), 1)
		assert.Same(s, kept, sessionsOf(server)[0])
		if s.revision != httpSSE {
			assert.Equal(s, client.ID(), kept.ID())
		}

		require.NoError(s, kept.Ping(patient(s.T), nil))
		require.NoError(s, kept.NotifyProgress(patient(s.T), progress(1)))
		assert.EqualValues(s, 1, receive(s, heard))
	})
}

func TestInitializedHandlerMayCallTheClient(t *testing.T) {
	behindBoth(t, withSessions, func(s *scene) {
		var answered atomic.Bool
		server := newServer(&mcp.ServerOptions{InitializedHandler: func(ctx context.Context, req *mcp.InitializedRequest) {
			_, err := req.Session.Elicit(ctx, question())
			answered.Store(assert.NoError(s, err))
		}})
		s.call(s.connect(server, declining()), "hello")
		assert.True(s, answered.Load(), "a request waits for the notification before it")
	})
}

func TestDeleteClosesTheServerSession(t *testing.T) {
	behindBoth(t, withSessions[1:], func(s *scene) {
		server, sessions := keeping()
		client := s.connect(server, nil)
		kept := receive(s, sessions)
		require.NoError(s, client.Close())
		awaitClosed(s, kept)
		assert.Empty(s, sessionsOf(server))
		assert.ErrorIs(s, kept.Ping(patient(s.T), nil), mcp.ErrConnectionClosed)
	})
}

func TestAQuestionFailsWhenItsSessionEnds(t *testing.T) {
	server, sessions := keeping()
	client := wire(t, server).Session(streamable)
	kept, failed := receive(t, sessions), make(chan error, 1)
	go func() { failed <- kept.Ping(context.Background(), nil) }()
	require.Equal(t, "ping", client.Get().Message().Method)
	client.Do(http.MethodDelete, "")
	assert.ErrorIs(t, receive(t, failed), mcp.ErrConnectionClosed)
}

func TestClosingTheServerSessionEndsTheSession(t *testing.T) {
	behindBoth(t, []string{streamable}, func(s *scene) {
		server, sessions := keeping()
		client := mcptest.NewClient(s, s.serve(server)).Session(streamable)
		stream := client.Get()
		require.NoError(s, receive(s, sessions).Close())
		assert.Empty(s, sessionsOf(server))
		stream.Text()
		assert.Equal(s, http.StatusNotFound, client.Post(callOf("1", "hello")).StatusCode)
	})
}

// flakyStore fails the first Delete.
type flakyStore struct {
	store.Store
	failed atomic.Bool
}

func (f *flakyStore) Delete(ctx context.Context, id string) (store.Session, error) {
	if !f.failed.Swap(true) {
		return store.Session{}, errors.New("the store is away")
	}
	return f.Store.Delete(ctx, id)
}

func TestAClosedServerSessionEndsOnceTheStoreIsBack(t *testing.T) {
	server, sessions := keeping()
	e := serve(t, gosdk.New(server), middleware.Options{Core: ssehandler.Options{Store: &flakyStore{Store: newStore(t)}}})
	client := mcptest.NewClient(t, e.url).Session(streamable)
	require.NoError(t, receive(t, sessions).Close())
	awaitGone(t, client)
}

func TestAPlainEventSourceIsNoSessionOfTheServer(t *testing.T) {
	server := newServer(nil)
	wire(t, server).GetFirst()
	assert.Empty(t, sessionsOf(server))
}

func TestAFailedInitializeLeavesNoServerSession(t *testing.T) {
	server := newServer(nil)
	r := wire(t, server).Post(mcptest.Request("0", "initialize", `{"protocolVersion":"2025-11-25","clientInfo":5}`))
	require.NotNil(t, r.Reply().Error)
	eventually(t, func() bool { return len(sessionsOf(server)) == 0 })
}

// The tests of KeepAlive never need a ping to be answered in time, which a busy machine could not promise.
const keepAlive = 5 * time.Millisecond

func TestKeepAlivePingsOnTheListeningStream(t *testing.T) {
	client := wire(t, newServer(&mcp.ServerOptions{KeepAlive: keepAlive, KeepAliveFailureThreshold: 1 << 30})).Session(streamable)
	stream := client.Get()
	for pings := 0; pings < 2; {
		if message := stream.Message(); message.Method == "ping" {
			pings++
			answer := client.Post(`{"jsonrpc":"2.0","id":` + string(message.ID) + `,"result":{}}`)
			require.Equal(t, http.StatusAccepted, answer.StatusCode)
		}
	}
	assert.Equal(t, "hello", textOf(t, client.Post(callOf("1", "hello"))))
}

func TestKeepAliveEndsTheSessionOfASilentClient(t *testing.T) {
	client, stream := wire(t, newServer(&mcp.ServerOptions{KeepAlive: keepAlive})).GetFirst()
	client.Post(mcptest.Initialize(httpSSE))
	stream.Text()
	awaitGone(t, client)
}

func TestKeepAliveSparesACallWithoutASession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newServer(&mcp.ServerOptions{KeepAlive: keepAlive})
		addTool(server, "slow", func(context.Context, *mcp.CallToolRequest) (string, error) {
			time.Sleep(10 * keepAlive)
			return "done", nil
		})
		stack, err := middleware.New(gosdk.New(server), middleware.Options{})
		require.NoError(t, err)
		client := mcptest.NewClient(t, "http://localhost")
		client.HTTP = &http.Client{Transport: inProcess{stack}}
		assert.Equal(t, "done", textOf(t, client.Stateless("1", "tools/call", `{"name":"slow"}`)))
		require.NoError(t, stack.Shutdown(t.Context()))
	})
}

// inProcess needs no network, whose waits would stop synctest's clock.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Host = r.URL.Host
	w := httptest.NewRecorder()
	p.ServeHTTP(w, r)
	return w.Result(), nil
}

func TestAServerAlsoServesAnotherTransport(t *testing.T) {
	behindStack(t, []string{streamable}, func(s *scene) {
		changed := make(chan struct{}, 2)
		options := &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} }}
		server := newServer(nil)
		remote := s.connect(server, options)

		near, far := mcp.NewInMemoryTransports()
		_, err := server.Connect(context.WithValue(patient(s.T), teamKey{}, "local"), near, nil)
		require.NoError(s, err)
		local, err := newClient(options).Connect(patient(s.T), far, &mcp.ClientSessionOptions{ProtocolVersion: streamable})
		require.NoError(s, err)
		defer local.Close() //nolint:errcheck // nothing is in flight by then

		addTool(server, "team", func(ctx context.Context, _ *mcp.CallToolRequest) (string, error) {
			team, _ := ctx.Value(teamKey{}).(string)
			return "team " + team, nil
		})
		receive(s, changed)
		receive(s, changed)
		assert.Equal(s, "team local", s.call(local, "team"))
		assert.Equal(s, "team ", s.call(remote, "team"))
	})
}

func TestAServerServesTwoStacks(t *testing.T) {
	behindStack(t, []string{streamable, stateless}, func(s *scene) {
		s.signInAsAda()
		server := newServer(nil)
		addTool(server, "who", who)
		first, second := s.connect(server, nil), s.connect(server, nil)
		assert.Equal(s, "ada of red", s.call(first, "who"))
		assert.Equal(s, "ada of red", s.call(second, "who"))
	})
}
