package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

// withToken returns a client that follows no redirect.
func withToken(token string) *http.Client {
	return &http.Client{
		Transport:     bearer(token),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// inEachRouter runs a test against both spellings of the path in both routers.
func inEachRouter(t *testing.T, test func(t *testing.T, url string)) {
	for name, mount := range routers {
		for _, path := range []string{"/api/mcp", "/api/mcp/"} {
			t.Run(name+path, func(t *testing.T) {
				stack, err := newStack()
				require.NoError(t, err)
				server := httptest.NewServer(mount(stack))
				t.Cleanup(func() {
					assert.NoError(t, stack.Shutdown(context.Background()))
					server.Close()
				})
				test(t, server.URL+path)
			})
		}
	}
}

func connect(t *testing.T, transport mcp.Transport, revision string) *mcp.ClientSession {
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	require.NoError(t, err)
	return session
}

func TestToolKnowsItsCallerInEachGeneration(t *testing.T) {
	inEachRouter(t, func(t *testing.T, url string) {
		alice := withToken("alice-token")
		for revision, transport := range map[string]mcp.Transport{
			"2024-11-05": &mcp.SSEClientTransport{Endpoint: url, HTTPClient: alice},
			"2025-11-25": &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: alice},
			"2026-07-28": &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: alice},
		} {
			session := connect(t, transport, revision)
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "whoami"})
			require.NoError(t, err, revision)
			assert.Equal(t, []mcp.Content{&mcp.TextContent{Text: `{"user":"alice"}`}}, result.Content, revision)
			assert.NoError(t, session.Close(), revision)
		}
	})
}

func TestOnlyItsOwnerEndsASession(t *testing.T) {
	inEachRouter(t, func(t *testing.T, url string) {
		transport := &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: withToken("alice-token"), DisableStandaloneSSE: true}
		session := connect(t, transport, "2025-11-25")
		defer func() { _ = session.Close() }()

		deleteWith := func(token string) int {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodDelete, url, nil)
			require.NoError(t, err)
			req.Header.Set("Mcp-Session-Id", session.ID())
			resp, err := withToken(token).Do(req)
			require.NoError(t, err)
			defer resp.Body.Close()
			return resp.StatusCode
		}
		assert.Equal(t, http.StatusUnauthorized, deleteWith("unknown"))
		assert.Equal(t, http.StatusNotFound, deleteWith("bob-token"))
		assert.Equal(t, http.StatusNoContent, deleteWith("alice-token"))
	})
}
