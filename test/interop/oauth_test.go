//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// startProtected runs oidc-provider, and a server that wants its tokens and a scope for the tool count.
func startProtected(t *testing.T, args ...string) (issuer, endpoint string) {
	issuer = mcptest.Start(t, exec.Command("node", "issuer.mjs")).URL
	listener, err := net.Listen("tcp", "127.0.0.1:0") // the resource's URL has the port, so that must be known first
	require.NoError(t, err)
	address := listener.Addr().String()
	endpoint = "http://" + address + "/mcp"
	programs.Path(t, "examples/full") // build it while the port is held
	require.NoError(t, listener.Close())
	startFull(t, append(args, "-addr", address, "-issuer", issuer, "-resource", endpoint, "-scope", "count=count:run")...)
	return issuer, endpoint
}

// userAgent follows authorization URLs as the user's browser would, and notes the scopes that they ask for.
type userAgent struct {
	url string

	mu     sync.Mutex
	scopes []string
}

func newUserAgent(t *testing.T) *userAgent {
	agent, mux := &userAgent{}, http.NewServeMux()
	mux.HandleFunc("GET /callback", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /{$}", func(w http.ResponseWriter, r *http.Request) {
		address, _ := io.ReadAll(r.Body)
		callback, err := agent.visit(string(address))
		assert.NoError(t, err)
		assert.Contains(t, callback, "code")
		_, _ = io.WriteString(w, callback.Encode())
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	agent.url = server.URL
	return agent
}

// visit returns the query with which the issuer sends the user back.
func (a *userAgent) visit(address string) (url.Values, error) {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	a.scopes = append(a.scopes, request.URL.Query().Get("scope"))
	a.mu.Unlock()
	jar, _ := cookiejar.New(nil) // it never fails
	response, err := (&http.Client{Jar: jar, Timeout: mcptest.Patience}).Do(request)
	if err != nil {
		return nil, err
	}
	return response.Request.URL.Query(), response.Body.Close()
}

// assertSteppedUp checks that the user was asked twice, and for the tool's scope only the second time.
func (a *userAgent) assertSteppedUp(t *testing.T) {
	t.Helper()
	a.mu.Lock()
	scopes := slices.Clone(a.scopes)
	a.mu.Unlock()
	require.Len(t, scopes, 2)
	assert.NotContains(t, scopes[0], "count:run")
	assert.Contains(t, scopes[1], "count:run")
}

func TestOAuthClientsStartFromABareURLAndStepUp(t *testing.T) {
	_, endpoint := startProtected(t)
	results := []string{"signed in", "counted 2"}

	for client, revision := range map[string]string{"sdk1": "2025-11-25", "sdk2": "2025-11-25", "sdk2-negotiating": "2026-07-28"} {
		t.Run("TypeScript "+client, func(t *testing.T) {
			agent := newUserAgent(t)
			seen := playwright[struct {
				Revision string
				Results  []string
			}](t, []string{"oauth_client.mjs", client, endpoint, agent.url})
			assert.Equal(t, revision, seen.Revision)
			assert.Equal(t, results, seen.Results)
			agent.assertSteppedUp(t)
		})
	}

	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		t.Run("go-sdk "+revision, func(t *testing.T) {
			agent := newUserAgent(t)
			session := connectWithOAuth(t, endpoint, revision, agent)
			assert.Equal(t, revision, session.InitializeResult().ProtocolVersion)
			for i, params := range []*mcp.CallToolParams{
				{Name: "echo", Arguments: json.RawMessage(`{"text":"signed in"}`)}, {Name: "count", Arguments: json.RawMessage(`{"n":2}`)},
			} {
				result, err := session.CallTool(t.Context(), params)
				require.NoError(t, err)
				assert.Equal(t, []mcp.Content{&mcp.TextContent{Text: results[i]}}, result.Content)
			}
			agent.assertSteppedUp(t)
		})
	}
}

func connectWithOAuth(t *testing.T, endpoint, revision string, agent *userAgent) *mcp.ClientSession {
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{RedirectURIs: []string{agent.url + "/callback"}, TokenEndpointAuthMethod: "none"},
		},
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			callback, err := agent.visit(args.URL)
			return &auth.AuthorizationResult{Code: callback.Get("code"), State: callback.Get("state"), Iss: callback.Get("iss")}, err
		},
	})
	require.NoError(t, err)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "go-sdk", Version: "1"}, nil).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: endpoint, OAuthHandler: handler}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, session.Close()) })
	return session
}

func TestOAuthPageReadsTheChallengeAndTheMetadata(t *testing.T) {
	site := newWebsite(t)
	issuer, endpoint := startProtected(t, "-allow-origin", site.origin)

	seen := inBrowser[struct {
		Status   int
		Metadata oauthex.ProtectedResourceMetadata
	}](t, site, "discover", endpoint)

	assert.Equal(t, http.StatusUnauthorized, seen.Status)
	assert.Equal(t, endpoint, seen.Metadata.Resource)
	assert.Equal(t, []string{issuer}, seen.Metadata.AuthorizationServers)
}
