package access_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/access"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var table = access.Options{
	ToolScopes:      map[string][]string{"write": {"read", "write"}, "secret": {"admin"}},
	PromptScopes:    map[string][]string{"write": {"write"}},
	ResourceScopes:  map[string][]string{"file:///write": {"write"}},
	HiddenTools:     []string{"secret"},
	HiddenPrompts:   []string{"secret"},
	HiddenResources: []string{"file:///secret", "db://secret/{id}"},
}

func plugin(t testing.TB, options access.Options) middleware.Plugin {
	p, err := access.New(options)
	require.NoError(t, err)
	return p
}

// newServer has a tool, a prompt, a resource and a template for each of "open", "write" and perhaps "secret".
func newServer(withSecret bool, pageSize int) *mcp.Server {
	names := []string{"open", "write"}
	if withSecret {
		names = append(names, "secret")
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ServerOptions{
		PageSize:           pageSize,
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		CompletionHandler: func(_ context.Context, req *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			ref, result := req.Params.Ref, &mcp.CompleteResult{}
			if ref.URI == "file:///{name}" || slices.ContainsFunc(names, func(name string) bool { return strings.Contains(ref.Name+ref.URI, name) }) {
				result.Completion = mcp.CompletionResultDetails{Values: names, Total: len(names)}
			}
			return result, nil
		},
	})
	read := func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "text"}}}, nil
	}
	schema := json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)
	for _, name := range names {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: schema}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{}, nil
		})
		server.AddPrompt(&mcp.Prompt{Name: name}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			return &mcp.GetPromptResult{}, nil
		})
		server.AddResource(&mcp.Resource{Name: name, URI: "file:///" + name}, read)
		server.AddResourceTemplate(&mcp.ResourceTemplate{Name: name, URITemplate: "db://" + name + "/{id}"}, read)
	}
	return server
}

// authenticate takes the Authorization header for a user and their scopes.
func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if words := strings.Fields(r.Header.Get("Authorization")); len(words) > 0 {
			r = r.WithContext(backend.WithCaller(r.Context(), &backend.Caller{ID: words[0], Scopes: words[1:]}))
		}
		next.ServeHTTP(w, r)
	})
}

func serve(t *testing.T, server *mcp.Server, options middleware.Options, plugins ...middleware.Plugin) (*mcptest.Client, *middleware.Stack) {
	options.Auth = authenticate
	stack, err := middleware.New(gosdk.New(server), options, middleware.Use(plugins...))
	require.NoError(t, err)
	web := httptest.NewServer(stack)
	t.Cleanup(func() {
		require.NoError(t, stack.Shutdown(context.Background()))
		web.Close()
	})
	return mcptest.NewClient(t, web.URL), stack
}

// sender sends a request and returns its status and its response.
type sender func(method, params string) (int, mcptest.Message)

func postTo(c *mcptest.Client) sender {
	return func(method, params string) (int, mcptest.Message) {
		r := c.Post(mcptest.Request("1", method, params))
		return r.StatusCode, r.Reply()
	}
}

var generations = map[string]func(*mcptest.Client) sender{
	"streamable":  func(c *mcptest.Client) sender { return postTo(c.Session("2025-11-25")) },
	"sessionless": func(c *mcptest.Client) sender { return postTo(c.With("Mcp-Protocol-Version", "2025-11-25")) },
	"stateless": func(c *mcptest.Client) sender {
		return func(method, params string) (int, mcptest.Message) {
			r := c.Stateless("1", method, params)
			return r.StatusCode, r.Reply()
		}
	},
	"HTTP+SSE": func(c *mcptest.Client) sender {
		in, stream := c.GetFirst()
		in.Post(mcptest.Initialize("2024-11-05"))
		stream.Reply()
		return func(method, params string) (int, mcptest.Message) {
			if r := in.Post(mcptest.Request("1", method, params)); r.StatusCode != http.StatusAccepted {
				return r.StatusCode, r.Reply()
			}
			return http.StatusOK, stream.Reply()
		}
	},
}

func call(tool string) string { return mcptest.Request("1", "tools/call", `{"name":"`+tool+`"}`) }

func text(t *testing.T, message mcptest.Message) string {
	data, err := json.Marshal(message)
	require.NoError(t, err)
	return string(data)
}

func gzipped(body string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(body))
	_ = w.Close()
	return out.String()
}
