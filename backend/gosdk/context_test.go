package gosdk_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

type teamKey struct{}

// signIn adds to bearer a context value from the X-Team header.
func signIn(next http.Handler) http.Handler {
	return bearer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), teamKey{}, r.Header.Get("X-Team"))))
	}))
}

func (s *scene) signInAsAda() {
	s.auth, s.header = signIn, http.Header{"Authorization": {"Bearer ada"}, "X-Team": {"red"}}
}

func whoIs(ctx context.Context) string {
	token := auth.TokenInfoFromContext(ctx)
	if token == nil {
		return "nobody"
	}
	return fmt.Sprint(token.UserID, " of ", ctx.Value(teamKey{}))
}

func who(ctx context.Context, _ *mcp.CallToolRequest) (string, error) { return whoIs(ctx), nil }

func TestAToolSeesTheValuesOfTheHTTPRequest(t *testing.T) {
	behindBoth(t, generations, func(s *scene) {
		s.signInAsAda()
		server := newServer(nil)
		addTool(server, "who", who)
		assert.Equal(s, "ada of red", s.call(s.connect(server, nil), "who"))
	})
}

func TestANotificationsHandlerSeesTheValuesOfTheHTTPRequest(t *testing.T) {
	behindBoth(t, withSessions, func(s *scene) {
		s.signInAsAda()
		seen := make(chan string, 1)
		s.connect(newServer(&mcp.ServerOptions{InitializedHandler: func(ctx context.Context, _ *mcp.InitializedRequest) {
			assert.NoError(s, ctx.Err())
			seen <- whoIs(ctx)
		}}), nil)
		assert.Equal(s, "ada of red", receive(s, seen))
	})
}

func TestEachMessageHasTheValuesOfItsOwnPOST(t *testing.T) {
	proceed, seen := make(chan struct{}), make(chan string, 2)
	server := newServer(&mcp.ServerOptions{ProgressNotificationHandler: func(ctx context.Context, _ *mcp.ProgressNotificationServerRequest) {
		<-proceed
		assert.NoError(t, ctx.Err(), "the POST is over, and the handler is not")
		seen <- whoIs(ctx)
	}})
	addTool(server, "who", who)
	s := &scene{T: t, auth: signIn}
	client := mcptest.NewClient(t, s.serve(server)).With("Authorization", "Bearer ada", "X-Team", "red").Session(streamable)
	client.Post(mcptest.Notification("notifications/unheard-of", "{}"))
	for _, team := range []string{"green", "blue"} {
		client.With("X-Team", team).Post(mcptest.Notification("notifications/progress", `{"progressToken":1,"progress":1}`))
	}
	close(proceed)
	assert.Equal(t, "ada of green", receive(t, seen))
	assert.Equal(t, "ada of blue", receive(t, seen))
	assert.Equal(t, "ada of gold", textOf(t, client.With("X-Team", "gold").Post(callOf("1", "who"))))
}

func TestExtraHasTheTokenAndTheHeader(t *testing.T) {
	scenario := func(s *scene) {
		s.signInAsAda()
		server := newServer(nil)
		addTool(server, "who", func(_ context.Context, req *mcp.CallToolRequest) (string, error) {
			return req.Extra.TokenInfo.UserID + " of " + req.Extra.Header.Get("X-Team"), nil
		})
		assert.Equal(s, "ada of red", s.call(s.connect(server, nil), "who"))
	}
	behindBoth(t, generations[1:], scenario)
	behindStack(t, []string{httpSSE}, scenario) // the SDK's handler has no Extra there
}

func TestAMiddlewaresValuesAndDeadlineReachTheTool(t *testing.T) {
	deadline := time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
	limit := func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			ctx, cancel := context.WithDeadline(context.WithValue(ctx, teamKey{}, "blue"), deadline)
			defer cancel()
			return next(ctx, method, req)
		}
	}
	for _, when := range []string{"before serving", "while serving"} {
		t.Run(when, func(t *testing.T) {
			behindBoth(t, []string{streamable, stateless}, func(s *scene) {
				s.signInAsAda()
				server := newServer(nil)
				addTool(server, "who", func(ctx context.Context, _ *mcp.CallToolRequest) (string, error) {
					got, _ := ctx.Deadline()
					assert.Equal(s, deadline, got)
					return whoIs(ctx), nil
				})
				if when == "before serving" {
					server.AddReceivingMiddleware(limit)
				}
				session := s.connect(server, nil)
				if when == "while serving" {
					server.AddReceivingMiddleware(limit)
				}
				assert.Equal(s, "ada of blue", s.call(session, "who"))
			})
		})
	}
}

func TestCloseSSEStreamEndsTheResponseAndTheClientResumes(t *testing.T) {
	proceed := make(chan struct{})
	server := newServer(nil)
	addTool(server, "slow", func(_ context.Context, req *mcp.CallToolRequest) (string, error) {
		req.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: 7 * time.Millisecond})
		<-proceed
		return "done", nil
	})
	client := wire(t, server).Session(streamable)
	r := client.Post(callOf("1", "slow"))
	r.Event()
	assert.Contains(t, r.Text(), "retry: 7\n")
	close(proceed)
	assert.Equal(t, "done", textOf(t, client.Resume(r.LastID)))
}

func TestCloseSSEStreamLosesNoResponseInAnyGeneration(t *testing.T) {
	behindStack(t, generations, func(s *scene) {
		server := newServer(nil)
		addTool(server, "slow", func(_ context.Context, req *mcp.CallToolRequest) (string, error) {
			req.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: time.Millisecond})
			return "done", nil
		})
		assert.Equal(s, "done", s.call(s.connect(server, nil), "slow"))
	})
}

func TestASessionServesOnlyTheUserWhoOpenedIt(t *testing.T) {
	behindBoth(t, []string{streamable}, func(s *scene) {
		s.auth = bearer
		ada := mcptest.NewClient(s, s.serve(newServer(nil))).With("Authorization", "Bearer ada").Session(streamable)
		bob, want := ada.With("Authorization", "Bearer bob"), http.StatusNotFound
		if s.native {
			want = http.StatusForbidden
		}
		require.Equal(s, want, bob.Post(callOf("1", "hello")).StatusCode)
		require.Equal(s, want, bob.Get().StatusCode)
		require.Equal(s, want, bob.Do(http.MethodDelete, "").StatusCode)
		assert.Equal(s, "hello", textOf(s, ada.Post(callOf("1", "hello"))))
	})
}

func TestEachRequestWithoutASessionHasItsOwnClientInfo(t *testing.T) {
	behindBoth(t, []string{stateless}, func(s *scene) {
		server := newServer(nil)
		addTool(server, "who", func(_ context.Context, req *mcp.CallToolRequest) (string, error) {
			return req.Session.InitializeParams().ClientInfo.Name + req.Session.ID(), nil
		})
		url := s.serve(server)
		for _, name := range []string{"first", "second"} {
			assert.Equal(s, name, s.call(s.dial(url, mcp.NewClient(&mcp.Implementation{Name: name}, nil)), "who"))
		}
		eventually(s, func() bool { return len(sessionsOf(server)) == 0 })
	})
}
