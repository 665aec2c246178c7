package access_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	mcpgoserver "github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/access"
	"github.com/mcpsse/mcpsse/ssehandler"
)

func TestHiddenItemsAreAnsweredAsByAServerWithoutThem(t *testing.T) {
	requests := [][2]string{
		{"tools/call", `{"name":"secret"}`}, {"tools/call", `{"name":"s\u0065cret"}`}, {"prompts/get", `{"name":"secret"}`},
		{"resources/read", `{"uri":"file:///secret"}`}, {"resources/read", `{"uri":"file:///secret/a?b=\"&c"}`},
		{"resources/read", `{"uri":"db://secret/7"}`},
		{"resources/subscribe", `{"uri":"file:///secret"}`}, {"resources/unsubscribe", `{"uri":"file:///secret"}`},
		{"completion/complete", `{"ref":{"type":"ref/prompt","name":"secret"},"argument":{"name":"a","value":""}}`},
		{"completion/complete", `{"ref":{"type":"ref/resource","uri":"db://secret/{id}"},"argument":{"name":"id","value":""}}`},
		{"completion/complete", `{"ref":{"type":"ref/resource","uri":"file:///{name}"},"argument":{"name":"name","value":""}}`},
		{"tools/list", `{}`}, {"prompts/list", `{}`}, {"resources/list", `{}`}, {"resources/templates/list", `{}`},
	}
	for name, open := range generations {
		t.Run(name, func(t *testing.T) {
			options := middleware.Options{}
			options.Core.Sessionless = name == "sessionless"
			guarded, _ := serve(t, newServer(true, 0), options, plugin(t, table))
			plain, _ := serve(t, newServer(false, 0), options)
			got, want := open(guarded), open(plain)
			for _, r := range requests {
				wantStatus, wantReply := want(r[0], r[1])
				status, reply := got(r[0], r[1])
				assert.Equal(t, wantStatus, status, r)
				assert.JSONEq(t, text(t, wantReply), text(t, reply), r)
			}
		})
	}
}

func TestMissingScopesGetAChallenge(t *testing.T) {
	for name, open := range generations {
		t.Run(name, func(t *testing.T) {
			options := middleware.Options{}
			options.Core.Sessionless = name == "sessionless"
			c, _ := serve(t, newServer(true, 0), options, plugin(t, table))
			for token, want := range map[string]int{"": 401, "ann read": 403, "ann read write": 200} {
				send := open(c.With("Authorization", token))
				for _, r := range [][2]string{
					{"tools/call", `{"name":"write"}`}, {"prompts/get", `{"name":"write"}`}, {"resources/read", `{"uri":"file:///write"}`},
					{"completion/complete", `{"ref":{"type":"ref/prompt","name":"write"},"argument":{"name":"a","value":""}}`},
				} {
					status, reply := send(r[0], r[1])
					assert.Equal(t, want, status, r)
					assert.Equal(t, want == 200, reply.Error == nil, r)
				}
				_, reply := send("tools/list", `{}`)
				assert.Contains(t, string(reply.Result), `"write"`)
			}
		})
	}
}

func TestOneChallengeNamesAllScopesOfABatchInEverySpelling(t *testing.T) {
	c, _ := serve(t, newServer(true, 0), middleware.Options{}, plugin(t, table))
	batch := "[" + call("open") + "," + mcptest.Request("2", "prompts/get", `{"name":"write"}`) + "," +
		mcptest.Request("3", "tools/call", `{"name":"wr\u0069te"}`) + "," + mcptest.Request("4", "tools/call", `{"name":"secret"}`) + "]"
	in := c.With("Authorization", "ann read").Session("2025-03-26")
	for _, r := range []*mcptest.Response{
		in.Post(batch), in.Post("\uFEFF" + batch), in.With("Content-Encoding", "gzip").Post(gzipped(batch)),
		in.Post("\xff\xfe" + strings.Join(strings.Split(batch, ""), "\x00") + "\x00"),
	} {
		assert.Equal(t, 403, r.StatusCode)
		assert.Contains(t, r.Header.Get("WWW-Authenticate"), `error="insufficient_scope"`)
		assert.Contains(t, r.Header.Get("WWW-Authenticate"), `scope="write read"`)
	}
	assert.Equal(t, `Bearer scope="read write"`, c.Stateless("1", "tools/call", `{"name":"write"}`).Header.Get("WWW-Authenticate"))
}

func TestNoPageOrCursorShowsAHiddenTool(t *testing.T) {
	c, _ := serve(t, newServer(true, 1), middleware.Options{}, plugin(t, table))
	var names []string
	for params := `{}`; ; {
		var page mcp.ListToolsResult
		require.NoError(t, json.Unmarshal(c.Stateless("1", "tools/list", params).Reply().Result, &page))
		require.Len(t, page.Tools, 1)
		names = append(names, page.Tools[0].Name)
		cursor, err := base64.URLEncoding.DecodeString(page.NextCursor)
		require.NoError(t, err)
		assert.NotContains(t, string(cursor), "secret")
		if params = fmt.Sprintf(`{"cursor":%q}`, page.NextCursor); page.NextCursor == "" {
			break
		}
	}
	assert.Equal(t, []string{"open", "write"}, names)
}

func TestDecideMakesListsPrivate(t *testing.T) {
	c, _ := serve(t, newServer(true, 0), middleware.Options{}, plugin(t, access.Options{
		Decide: func(_ context.Context, caller *backend.Caller, item access.Item) access.Decision {
			return access.Decision{Hide: caller.ID != "root" && (item.Name == "secret" || item.Name == "file:///secret")}
		},
	}))
	for _, method := range []string{"tools/list", "prompts/list", "resources/list"} {
		for _, user := range []string{"root", "ann"} {
			result := string(c.With("Authorization", user).Stateless("1", method, `{}`).Reply().Result)
			assert.Equal(t, user == "root", strings.Contains(result, "secret"), result)
			assert.Contains(t, result, `"cacheScope":"private"`)
		}
	}
	assert.NotNil(t, c.With("Authorization", "ann").Stateless("1", "resources/read", `{"uri":"file:///%73ecret"}`).Reply().Error)
}

func TestARuleCoversOtherSpellingsOfAURI(t *testing.T) {
	c, _ := serve(t, newServer(true, 0), middleware.Options{}, plugin(t, access.Options{ResourceScopes: map[string][]string{
		"file:///private/": {"a"}, "https://example.com/x": {"a"}, "users://{id}/mail{?q}": {"a"}, "docs://inner": {"a"}, "urn:": {"a"},
	}}))
	in := c.With("Authorization", "ann").Session("2025-11-25")
	for covered, uris := range map[bool][]string{
		true: {
			"file:///private", "FILE:///Private/a", "file:/private", "file://localhost/private", "file:////private", "file:///%70rivate",
			"file:///%2570rivate/%zz", "file:///a/../private", "file:///a/%2e%2e%2fprivate", `file:///a\..\private`, "file:///private/../a",
			"file:///private?a", "file:///private#a", " file:///private", "file:///a?/../private", "file:///./private?/../a",
			"https://u@EXAMPLE.com.:443/x/", "users://7/mail", "users://a%2Fb/mail?q=1", "docs://a/../inner", "urn:a",
		},
		false: {"file:///privateer", "file:///a/private", "https://example.com:444/x", "users://7/name", "docs://outer", ""},
	} {
		for _, uri := range uris {
			status := in.Post(mcptest.Request("1", "resources/read", fmt.Sprintf(`{"uri":%q}`, uri))).StatusCode
			assert.Equal(t, covered, status == 403, uri)
		}
	}
}

func TestUpdatesOfHiddenResourcesAreDropped(t *testing.T) {
	server := newServer(true, 0)
	// Parking is on, because a parked stream would pass the filter by.
	c, stack := serve(t, server, middleware.Options{Core: ssehandler.Options{ParkIdleStreams: true}}, plugin(t, table))
	in := c.Session("2025-11-25")
	for _, uri := range []string{"file:///", "file:///secret"} {
		require.Nil(t, in.Post(mcptest.Request("1", "resources/subscribe", `{"uri":"`+uri+`"}`)).Reply().Error)
	}
	get := in.Get()
	listen := c.Stateless("1", "subscriptions/listen", `{"notifications":{"resourceSubscriptions":["file:///secret","file:///none","file:///"]}}`)
	assert.Contains(t, string(listen.Message().Params), `["file:///secret","file:///none","file:///"]`)

	require.NoError(t, server.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: "file:///secret"}))
	for _, uri := range []string{"file:///secret", "file:///secret/a", "file:///open"} {
		require.NoError(t, stack.Broadcast(t.Context(), "notifications/resources/updated", []byte(`{"uri":"`+uri+`"}`)))
	}
	assert.Contains(t, string(get.Message().Params), "file:///open")
	assert.Contains(t, string(listen.Message().Params), "file:///open")
	for _, uri := range []string{"file:///secret", "file:///later"} { // the stream has been quiet by now
		require.NoError(t, stack.Broadcast(t.Context(), "notifications/resources/updated", []byte(`{"uri":"`+uri+`"}`)))
	}
	assert.Contains(t, string(get.Message().Params), "file:///later")
	assert.Equal(t, 401, c.Stateless("1", "subscriptions/listen", `{"notifications":{"resourceSubscriptions":["file:///write"]}}`).StatusCode)
}

func TestAmbiguousParamsAreRefused(t *testing.T) {
	c, _ := serve(t, newServer(true, 0), middleware.Options{}, plugin(t, table))
	in := c.Session("2025-11-25")
	for _, ref := range []string{`{"Name":"secret"}`, `{"name":"secret","name":"open"}`, `{"uri":["file:///secret"]}`, `7`} {
		assert.Equal(t, 400, in.Post(mcptest.Request("1", "completion/complete", `{"ref":`+ref+`}`)).StatusCode, ref)
	}
}

func TestAnOuterRewriteGetsPastNoRule(t *testing.T) {
	rename := middleware.Plugin{Name: "rename", Wrap: func(next backend.Handler) backend.Handler {
		return backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			req.Name = strings.TrimPrefix(req.Name, "old_")
			return next.Handle(ctx, req)
		})
	}}
	c, _ := serve(t, newServer(true, 0), middleware.Options{}, rename, plugin(t, table))
	in := c.With("Authorization", "ann").Session("2025-11-25")
	assert.Nil(t, in.Post(call("old_open")).Reply().Error)
	assert.Equal(t, -31403, in.Post(call("old_write")).Reply().Error.Code)
	assert.Equal(t, `unknown tool "secret"`, in.Post(call("old_secret")).Reply().Error.Message)
}

func TestTheCheckOfParamHeadersDoesNotRevealAHiddenTool(t *testing.T) {
	c, _ := serve(t, newServer(true, 0), middleware.Options{}, plugin(t, table))
	assert.Equal(t, -32020, c.Stateless("1", "tools/call", `{"name":"open","arguments":{"region":"a"}}`).Reply().Error.Code)
	assert.Equal(t, `unknown tool "secret"`, c.Stateless("1", "tools/call", `{"name":"secret","arguments":{"region":"a"}}`).Reply().Error.Message)
}

func TestAloneItRefusesCalls(t *testing.T) {
	other := mcpgoserver.NewMCPServer("test", "1")
	for _, name := range []string{"open", "secret", "write"} {
		other.AddTool(mcpgo.NewTool(name), func(context.Context, mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
			return mcpgo.NewToolResultText("done"), nil
		})
	}
	server, rules := newServer(true, 0), plugin(t, table)
	serve(t, server, middleware.Options{}, rules) // Use in a stack must not weaken it elsewhere.
	for _, handler := range []http.Handler{
		mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil), mcpgoserver.NewStreamableHTTPServer(other),
	} {
		web := httptest.NewServer(authenticate(rules.Middleware(handler)))
		t.Cleanup(web.Close)
		in := mcptest.NewClient(t, web.URL).With("Authorization", "ann").Session("2025-11-25")
		assert.Nil(t, in.Post(call("open")).Reply().Error)
		assert.Equal(t, 403, in.Post(call("write")).StatusCode)
		assert.Equal(t, `unknown tool "secret"`, in.Post(call("secret")).Reply().Error.Message)
		assert.Equal(t, 400, in.Post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"Name":"secret"}}`).StatusCode)
		in.Do(http.MethodDelete, "")
	}
}

func TestNewNamesTheBadField(t *testing.T) {
	for field, options := range map[string]access.Options{
		"ToolScopes": {ToolScopes: map[string][]string{"a": {"b c"}}}, "PromptScopes": {PromptScopes: map[string][]string{"a": nil}},
		"HiddenResources": {HiddenResources: []string{""}},
		"ResourceScopes":  {ResourceScopes: map[string][]string{"db://x?table=secret": {"a"}}},
	} {
		_, err := access.New(options)
		assert.ErrorContains(t, err, field)
	}
}

func TestALargeResultPassesTheFilterOfUpdatesWhole(t *testing.T) {
	server, text := newServer(true, 0), strings.Repeat("x", 2<<20)
	server.AddTool(&mcp.Tool{Name: "large", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
	})
	c, _ := serve(t, server, middleware.Options{}, plugin(t, table))
	in, stream := c.GetFirst()
	in.Post(mcptest.Initialize("2024-11-05"))
	stream.Reply()
	for range 2 {
		in.Post(call("large"))
		assert.True(t, strings.Contains(string(stream.Reply().Result), text))
	}
}
