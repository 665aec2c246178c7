package gosdk_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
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
)

// A generation of client is named by the revision that it asks for.
const (
	httpSSE    = "2024-11-05"
	streamable = "2025-11-25"
	stateless  = "2026-07-28"
)

var (
	withSessions = []string{httpSSE, "2025-03-26", "2025-06-18", streamable}
	generations  = append(slices.Clone(withSessions), stateless)
)

// scene is one generation of client before mcpsse, or before the SDK's own handler.
type scene struct {
	*testing.T
	revision string
	native   bool
	auth     func(http.Handler) http.Handler
	header   http.Header // added to all of a client's requests
}

// behindStack runs a scenario with mcpsse alone.
func behindStack(t *testing.T, revisions []string, scenario func(*scene)) {
	for _, revision := range revisions {
		t.Run("mcpsse/"+revision, func(t *testing.T) { scenario(&scene{T: t, revision: revision}) })
	}
}

// behindBoth also runs it with the SDK's handler, which shows that what it expects is what users have now.
func behindBoth(t *testing.T, revisions []string, scenario func(*scene)) {
	behindStack(t, revisions, scenario)
	for _, revision := range revisions {
		t.Run("sdk/"+revision, func(t *testing.T) { scenario(&scene{T: t, revision: revision, native: true}) })
	}
}

func (s *scene) serve(server *mcp.Server) string {
	if !s.native {
		return serve(s.T, gosdk.New(server), middleware.Options{Auth: s.auth}).url
	}
	get := func(*http.Request) *mcp.Server { return server }
	var handler http.Handler = mcp.NewSSEHandler(get, nil)
	if s.revision != httpSSE {
		handler = mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{
			Stateless: s.revision == stateless, PropagateRequestCancellation: true,
		})
	}
	if s.auth != nil {
		handler = s.auth(handler)
	}
	web := httptest.NewServer(handler)
	s.Cleanup(func() {
		for session := range server.Sessions() {
			_ = session.Close()
		}
		web.Close()
	})
	return web.URL
}

func (s *scene) connect(server *mcp.Server, options *mcp.ClientOptions) *mcp.ClientSession {
	return s.dial(s.serve(server), newClient(options))
}

func (s *scene) dial(url string, client *mcp.Client) *mcp.ClientSession {
	s.Helper()
	web := &http.Client{Transport: withHeader{mcptest.NewClient(s, url).HTTP.Transport, s.header}}
	var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: web}
	if s.revision == httpSSE {
		transport = &mcp.SSEClientTransport{Endpoint: url, HTTPClient: web}
	}
	session, err := client.Connect(patient(s.T), transport, &mcp.ClientSessionOptions{ProtocolVersion: s.revision})
	require.NoError(s, err)
	s.Cleanup(func() { _ = session.Close() })
	return session
}

// call returns the text that a tool answers with.
func (s *scene) call(session *mcp.ClientSession, tool string) string {
	s.Helper()
	result, err := session.CallTool(patient(s.T), &mcp.CallToolParams{Name: tool})
	require.NoError(s, err)
	require.Len(s, result.Content, 1)
	return result.Content[0].(*mcp.TextContent).Text
}

type withHeader struct {
	next   http.RoundTripper
	header http.Header
}

func (w withHeader) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, values := range w.header {
		r.Header[name] = values
	}
	return w.next.RoundTrip(r)
}

type endpoint struct {
	*middleware.Stack
	url string
}

func serve(t *testing.T, b backend.Handler, options middleware.Options, edits ...middleware.Edit) endpoint {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	stack, err := middleware.New(b, options, edits...)
	require.NoError(t, err)
	web := httptest.NewServer(stack)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), mcptest.Patience)
		defer cancel()
		assert.NoError(t, stack.Shutdown(ctx))
		web.Close()
	})
	return endpoint{stack, web.URL}
}

// wire serves a server behind mcpsse, and returns a client that sees the wire.
func wire(t *testing.T, server *mcp.Server) *mcptest.Client {
	return mcptest.NewClient(t, serve(t, gosdk.New(server), middleware.Options{}).url)
}

// bearer takes any token for the name of its user.
var bearer = auth.RequireBearerToken(func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	return &auth.TokenInfo{UserID: token}, nil
}, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})

// patient returns a context that outlives the clients that are connected with it.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), mcptest.Patience)
	t.Cleanup(cancel)
	return ctx
}

func receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(mcptest.Patience):
		require.FailNow(t, "nothing came")
	}
	return value
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, mcptest.Patience, time.Millisecond)
}
