package middleware_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
)

// asUser names the caller after the Authorization header, and refuses a request without one as a foreign middleware would.
func asUser(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := r.Header.Get("Authorization")
		if name == "" {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(backend.WithCaller(r.Context(), &backend.Caller{ID: name, Scopes: []string{"read"}})))
	})
}

// closeTool refuses every POST that calls the tool "closed".
func closeTool(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		messages, ok := middleware.Messages(w, r)
		if !ok {
			return
		}
		if slices.ContainsFunc(messages, func(m backend.Message) bool { return m.Name == "closed" }) {
			middleware.Refuse(w, r, middleware.Refusal{
				Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"7"}}, Message: "not now", Reason: "closed",
			})
			return
		}
		next.ServeHTTP(w, r)
	})
}

func toolCall(name string) string { return mcptest.Request("1", "tools/call", `{"name":"`+name+`"}`) }

func TestAPluginRefusesAMessageWithAStatusInEveryGenerationAndPlace(t *testing.T) {
	t.Parallel()
	plugin := middleware.Plugin{Name: "close", Middleware: closeTool}
	for _, edit := range []middleware.Edit{middleware.Use(plugin), middleware.Before(middleware.Auth, plugin)} {
		client := serveReflector(t, middleware.Options{}, edit)
		httpSSE, _ := client.GetFirst()
		for _, r := range []*mcptest.Response{
			client.Stateless("1", "tools/call", `{"name":"closed"}`),
			client.Session("2025-11-25").Post("\ufeff" + toolCall(`clos\u0065d`)),
			httpSSE.Post(toolCall("closed")),
		} {
			assert.Equal(t, http.StatusTooManyRequests, r.StatusCode)
			assert.Equal(t, "7", r.Header.Get("Retry-After"))
			assert.JSONEq(t, `{"jsonrpc":"2.0","id":1,"error":{"code":-31429,"message":"not now"}}`, r.Text())
		}
		in := client.Session("2025-03-26")
		assert.Equal(t, http.StatusTooManyRequests, in.Post("["+toolCall("open")+","+toolCall("closed")+"]").StatusCode)
		assert.Equal(t, http.StatusOK, in.Post(toolCall("open")).StatusCode)
	}
}

func TestMessagesAloneParsesTheBodyAndFailsClosed(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(closeTool(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })))
	defer server.Close()
	client := mcptest.NewClient(t, server.URL)
	assert.Equal(t, toolCall("open"), client.Post(toolCall("open")).Text())
	assert.Equal(t, http.StatusOK, client.Get().StatusCode)
	for _, body := range []string{"{", mcptest.Request("1", "tools/call", `{"name":"open","NAME":"closed"}`)} {
		assert.Equal(t, http.StatusBadRequest, client.Post(body).StatusCode)
	}
}

func TestMessagesAheadOfHeadersKeepsToTheStacksLimits(t *testing.T) {
	t.Parallel()
	client := serveReflector(t, middleware.Options{Core: ssehandler.Options{MaxBodyBytes: 200}, Auth: closeTool})
	assert.Equal(t, http.StatusRequestEntityTooLarge, client.Post(toolCall("closed")+strings.Repeat(" ", 200)).StatusCode)
}

func TestTheHooksHearOfEachRefusalOnceByAnyLayer(t *testing.T) {
	t.Parallel()
	heard := make(chan string, 10)
	hooks := backend.Hooks{Refused: func(ctx context.Context, info backend.RefusalInfo) {
		heard <- fmt.Sprintln(info.Layer, info.Status, info.Reason, backend.CallerFrom(ctx) != nil, len(info.Messages))
	}}
	anonymous := serveReflector(t, middleware.Options{Auth: asUser, Core: ssehandler.Options{Hooks: []backend.Hooks{hooks}}},
		middleware.Use(middleware.Plugin{Name: "close", Middleware: closeTool, Hooks: backend.Hooks{
			Refused: func(context.Context, backend.RefusalInfo) { panic("a broken hook") },
		}}, middleware.Plugin{Name: "fail", Wrap: func(backend.Handler) backend.Handler {
			return backend.HandlerFunc(func(context.Context, *backend.Request) (json.RawMessage, error) {
				return nil, &backend.Error{Code: backend.CodeMethodNotFound}
			})
		}}))
	ann := anonymous.With("Authorization", "ann")
	require.Equal(t, http.StatusNotFound, ann.Stateless("1", "unknown", "{}").StatusCode, "the backend's error is no refusal")
	for want, send := range map[string]func() *mcptest.Response{
		"origin 403 forbidden false 0":      func() *mcptest.Response { return ann.With("Origin", "https://other.example").Get() },
		"auth 401 unauthorized false 0":     anonymous.Get,
		"headers 400 bad_request true 0":    func() *mcptest.Response { return ann.Post("{") },
		"close 429 closed true 1":           func() *mcptest.Response { return ann.Post(toolCall("closed")) },
		"deletes 400 bad_request true 0":    func() *mcptest.Response { return ann.Do(http.MethodDelete, "") },
		"core 404 session_not_found true 1": func() *mcptest.Response { return ann.With("Mcp-Session-Id", "x").Post(toolCall("open")) },
	} {
		send().Text()
		assert.Equal(t, want+"\n", <-heard)
	}
	assert.Empty(t, heard)
}

func TestTheCallerIsOneValueWhoeverMadeIt(t *testing.T) {
	t.Parallel()
	bearer := auth.RequireBearerToken(func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{UserID: "Bearer " + token, Scopes: []string{"read"}, Expiration: time.Now().Add(time.Hour)}, nil
	}, nil)
	for _, authenticate := range []func(http.Handler) http.Handler{asUser, bearer} {
		server := mcp.NewServer(&mcp.Implementation{Name: "whoami"}, nil)
		server.AddTool(&mcp.Tool{Name: "whoami", InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				text := fmt.Sprint(req.Extra.TokenInfo.UserID, auth.TokenInfoFromContext(ctx).Scopes, backend.CallerFrom(ctx).Scopes)
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
			})
		stack, err := middleware.New(gosdk.New(server), middleware.Options{Auth: authenticate},
			middleware.Use(middleware.Plugin{Name: "check", Middleware: func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					assert.Equal(t, r.Header.Get("Authorization"), backend.CallerFrom(r.Context()).ID)
					next.ServeHTTP(w, r)
				})
			}}))
		require.NoError(t, err)
		alone := httptest.NewServer(authenticate(gosdk.ShareCaller(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))))
		stacked := httptest.NewServer(stack)
		for _, url := range []string{stacked.URL, alone.URL} {
			ann := mcptest.NewClient(t, url).With("Authorization", "Bearer ann").Session("2025-11-25")
			assert.Contains(t, string(ann.Post(toolCall("whoami")).Reply().Result), "Bearer ann[read] [read]")
			assert.GreaterOrEqual(t, ann.With("Authorization", "Bearer bob").Post(toolCall("whoami")).StatusCode, http.StatusForbidden)
			ann.Do(http.MethodDelete, "").Text()
		}
		require.NoError(t, stack.Shutdown(t.Context()))
		stacked.Close()
		alone.Close()
	}
}

// stoppable is a backend that notes its shutdown.
type stoppable struct {
	backend.Handler
	steps *[]string
}

func (s stoppable) ShutdownBackend(context.Context) error {
	*s.steps = append(*s.steps, "stop backend")
	return nil
}

func TestPluginsStartInOrderAndShutDownInReverseOnce(t *testing.T) {
	t.Parallel()
	var steps []string
	b, broken := stoppable{reflector, &steps}, errors.New("broken")
	plugin := func(name string, startErr, stopErr error) middleware.Plugin {
		return middleware.Plugin{Name: name, Start: func(host middleware.Host) error {
			assert.IsType(t, b, host.Backend)
			r := (&http.Request{}).WithContext(backend.WithCaller(t.Context(), &backend.Caller{ID: name}))
			steps = append(steps, "start "+host.Owner(r))
			return startErr
		}, Shutdown: func(context.Context) error {
			steps = append(steps, "stop "+name)
			return stopErr
		}}
	}
	stack, err := middleware.New(b, middleware.Options{}, middleware.Use(plugin("a", nil, nil)), middleware.Use(plugin("b", nil, broken)))
	require.NoError(t, err)
	require.ErrorIs(t, stack.Shutdown(t.Context()), broken)
	require.NoError(t, stack.Shutdown(t.Context()))
	assert.Equal(t, []string{"start a", "start b", "stop backend", "stop b", "stop a"}, steps)

	steps = nil
	_, err = middleware.New(b, middleware.Options{}, middleware.Use(plugin("a", nil, nil), plugin("b", broken, nil)))
	require.ErrorContains(t, err, `plugin "b": broken`)
	assert.Equal(t, []string{"start a", "start b", "stop a"}, steps)
	_, err = middleware.New(b, middleware.Options{}, middleware.Use(plugin("a", nil, nil), plugin("a", nil, nil)))
	assert.ErrorContains(t, err, `"a" already`)
}
