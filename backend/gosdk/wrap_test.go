package gosdk_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
)

// rewriter is a wrapper that edits a copy of each request.
type rewriter struct {
	next backend.Handler
	edit func(*backend.Request)
}

func (w rewriter) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	edited := *req
	w.edit(&edited)
	return w.next.Handle(ctx, &edited)
}

func (w rewriter) Unwrap() backend.Handler { return w.next }

func unchanged(*backend.Request) {}

// replacing returns an edit that replaces a text in the params.
func replacing(from, to string) func(*backend.Request) {
	return func(req *backend.Request) { req.Params = bytes.ReplaceAll(req.Params, []byte(from), []byte(to)) }
}

// rewriting runs a scenario with the edit in a plugin, and in a wrapper around the
// adapter. The endpoints that it starts are replicas of each other.
func rewriting(t *testing.T, edit func(*backend.Request), scenario func(t *testing.T, start func(*mcp.Server) endpoint)) {
	wrap := func(next backend.Handler) backend.Handler { return rewriter{next, edit} }
	for _, place := range []string{"plugin", "backend"} {
		t.Run(place, func(t *testing.T) {
			options := middleware.Options{Core: ssehandler.Options{Store: newStore(t)}}
			scenario(t, func(server *mcp.Server) endpoint {
				if place == "backend" {
					return serve(t, wrap(gosdk.New(server)), options)
				}
				return serve(t, gosdk.New(server), options, middleware.After("headers", middleware.Plugin{Name: "rewrite", Wrap: wrap}))
			})
		})
	}
}

func TestAWrapperWithUnwrapKeepsWhatTheAdapterOffers(t *testing.T) {
	start := func(t *testing.T, server *mcp.Server) string {
		return serve(t, rewriter{rewriter{gosdk.New(server), unchanged}, unchanged}, middleware.Options{Auth: bearer}).url
	}
	asAda := http.Header{"Authorization": {"Bearer ada"}}
	behindStack(t, generations, func(s *scene) {
		s.header = asAda
		assert.Equal(s, "hello", s.call(s.dial(start(s.T, newServer(nil)), newClient(nil)), "hello"))
	})
	t.Run("owner", func(t *testing.T) {
		client := mcptest.NewClient(t, start(t, newServer(nil))).With("Authorization", "Bearer ada").Session(streamable)
		assert.Equal(t, http.StatusNotFound, statusOf(client.With("Authorization", "Bearer bob"), callOf("1", "hello")))
	})
	t.Run("revisions", func(t *testing.T) {
		client := mcptest.NewClient(t, start(t, newServer(&mcp.ServerOptions{SupportedProtocolVersions: []string{stateless}})))
		assert.Equal(t, http.StatusMethodNotAllowed, client.With("Authorization", "Bearer ada").Get().StatusCode)
	})
	t.Run("Mcp-Param", func(t *testing.T) {
		server := newServer(nil)
		addRouted(server, "Region")
		client := mcptest.NewClient(t, start(t, server)).With("Authorization", "Bearer ada")
		assert.Zero(t, routeCode(client, "route", "Mcp-Param-Region", "eu"))
		assert.Equal(t, mcp.CodeHeaderMismatch, routeCode(client, "route", "Mcp-Param-Region", "us"))
	})
}

func TestAWrapperWithoutUnwrapIsNamedAsTheCause(t *testing.T) {
	for name, shared := range map[string]bool{"alone": false, "the adapter also serves another stack": true} {
		t.Run(name, func(t *testing.T) {
			adapter, logged := gosdk.New(newServer(nil)), make(chan string, 16)
			if shared {
				mcptest.NewClient(t, serve(t, adapter, middleware.Options{}).url).Session(streamable)
			}
			options := middleware.Options{Logger: loggerTo(func(line string) { logged <- line })}
			client := mcptest.NewClient(t, serve(t, backend.HandlerFunc(adapter.Handle), options).url)
			require.NotNil(t, client.Post(mcptest.Initialize(streamable)).Reply().Error)
			line := receive(t, logged)
			assert.Contains(t, line, "Unwrap")
			if !shared {
				assert.NotContains(t, line, "has ended")
			}
		})
	}
}

func TestARewrittenSubscriptionIsTheOnlyOneOnEveryReplica(t *testing.T) {
	for name, edit := range map[string]func(*backend.Request){
		"Params": replacing("doc:a", "doc:b"),
		"Name": func(req *backend.Request) {
			if req.Name == "doc:a" {
				req.Name = "doc:b"
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			rewriting(t, edit, func(t *testing.T, start func(*mcp.Server) endpoint) {
				onFirst, onSecond := make(chan string, 8), make(chan string, 8)
				first := newLibrary(reportTo(onFirst))
				a, b := start(first), start(newLibrary(reportTo(onSecond)))
				client := mcptest.NewClient(t, a.url).Session(streamable)
				expect := func(change string) {
					t.Helper()
					for url, changes := range map[string]chan string{a.url: onFirst, b.url: onSecond} {
						ask(t, client.At(url), "ping", "{}")
						assert.Equal(t, change, receive(t, changes))
						assert.Empty(t, changes)
					}
				}
				ask(t, client, "resources/subscribe", `{"uri":"doc:a"}`)
				expect("+doc:b")

				stream := client.Get()
				update(t, "doc:a", first)
				assert.Empty(t, drain(t, a, client, stream))
				update(t, "doc:b", first)
				assert.Equal(t, []string{"notifications/resources/updated"}, drain(t, a, client, stream))

				ask(t, client.At(b.url), "resources/unsubscribe", `{"uri":"doc:a"}`)
				expect("-doc:b")
			})
		})
	}
}

func TestARewrittenLogLevelHoldsOnEveryReplica(t *testing.T) {
	rewriting(t, replacing("debug", "error"), func(t *testing.T, start func(*mcp.Server) endpoint) {
		first, second := newServer(nil), newServer(nil)
		addTool(first, "log", logTwice)
		addTool(second, "log", logTwice)
		a, b := start(first), start(second)
		client := mcptest.NewClient(t, a.url).Session(streamable)
		ask(t, client, "logging/setLevel", `{"level":"debug"}`)
		for _, url := range []string{a.url, b.url, a.url} {
			r := client.At(url).Post(callOf("1", "log"))
			assert.Contains(t, string(r.Message().Params), `"level":"error"`)
			assert.Empty(t, r.Message().Method)
		}
	})
}

func TestRewrittenParamsOfInitializeHoldOnEveryReplica(t *testing.T) {
	rewriting(t, replacing(`"elicitation":{},`, ""), func(t *testing.T, start func(*mcp.Server) endpoint) {
		first, second := newServer(nil), newServer(nil)
		a, b := start(first), start(second)
		ask(t, mcptest.NewClient(t, a.url).Session(streamable).At(b.url), "ping", "{}")
		for _, server := range []*mcp.Server{first, second} {
			params := sessionsOf(server)[0].InitializeParams()
			assert.Nil(t, params.Capabilities.Elicitation)
			assert.Equal(t, "mcptest", params.ClientInfo.Name)
		}
	})
}

func TestARewrittenNameArgumentsAndMetaReachTheTool(t *testing.T) {
	edit := func(req *backend.Request) {
		if req.Method == "tools/call" {
			req.Name, req.Arguments = "echo", json.RawMessage(`{"card":"redacted"}`)
			req.Meta = bytes.ReplaceAll(req.Meta, []byte("red"), []byte("blue"))
		}
	}
	rewriting(t, edit, func(t *testing.T, start func(*mcp.Server) endpoint) {
		server := newServer(nil)
		addTool(server, "echo", func(_ context.Context, req *mcp.CallToolRequest) (string, error) {
			return fmt.Sprintf("%s for %s", req.Params.Arguments, req.Params.Meta["team"]), nil
		})
		url := start(server).url
		behindStack(t, generations, func(s *scene) {
			result, err := s.dial(url, newClient(nil)).CallTool(patient(s.T), &mcp.CallToolParams{
				Name: "hello", Arguments: map[string]string{"card": "4111"}, Meta: mcp.Meta{"team": "red"},
			})
			require.NoError(s, err)
			assert.Equal(s, `{"card":"redacted"} for blue`, result.Content[0].(*mcp.TextContent).Text)
		})
	})
}
