package audit_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	mcpgoserver "github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/access"
	"github.com/mcpsse/mcpsse/middleware/audit"
)

func digest(c *mcptest.Client) string {
	if c.SessionID() == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(c.SessionID())))[:12]
}

func TestEachCallHasOneRecordInEveryGeneration(t *testing.T) {
	for _, generation := range []string{"streamable", "sessionless", "stateless", "HTTP+SSE"} {
		t.Run(generation, func(t *testing.T) {
			s, options := newScene(t, audit.Options{}), middleware.Options{}
			options.Core.Sessionless, options.Core.CallTimeout = generation == "sessionless", 500*time.Millisecond
			rules, err := access.New(access.Options{HiddenTools: []string{"secret"}, ToolScopes: map[string][]string{"write": {"write"}}})
			require.NoError(t, err)
			c := s.serve(options, s.plugin, rules)
			switch generation {
			case "streamable":
				c = s.session(c)
			case "HTTP+SSE":
				c, _ = c.GetFirst()
				c.Post(mcptest.Initialize("2024-11-05"))
				assert.Equal(t, "initialize", s.next().Method)
			}
			for _, want := range []line{
				{Name: "fine", Outcome: "ok"}, {Name: "fail", Outcome: "tool_error"}, {Name: "panic", Outcome: "error", Code: -32603},
				{Name: "secret", Outcome: "error", Code: -32602}, {Name: "write", Outcome: "refused"}, {Name: "block", Outcome: "timeout", Code: -31408},
			} {
				var r *mcptest.Response
				if params := `{"name":"` + want.Name + `","arguments":{"password":"x"}}`; generation == "stateless" {
					r = c.Stateless(`"\u0061"`, "tools/call", params)
				} else {
					r = c.Post(mcptest.Request("1.0", "tools/call", params))
				}
				got := s.expect(want.Name, want.Outcome, r.StatusCode)
				assert.Equal(t, want.Code, got.Code)
				assert.Equal(t, digest(c), got.Session)
				assert.Empty(t, got.Arguments)
			}
		})
	}
}

func TestEachRequestOfABatchHasARecord(t *testing.T) {
	s := newScene(t, audit.Options{})
	in := s.session(s.serve(middleware.Options{}, s.plugin))
	for _, ids := range []string{"123", "111"} {
		batch := "[" + call(ids[:1], "fine") + "," + call(ids[1:2], "fail") + "," + call(ids[2:], "none") + "," +
			mcptest.Notification("notifications/roots/list_changed", "{}") + "]"
		for session, want := range map[string][]string{
			in.SessionID(): {"fine ok", "fail tool_error", "none error"}, "gone": {"fine refused", "fail refused", "none refused"},
		} {
			in.With("Mcp-Session-Id", session).Post(batch)
			var got []string
			for range want {
				l := s.next()
				got = append(got, l.Name+" "+l.Outcome)
			}
			assert.ElementsMatch(t, want, got)
		}
	}
}

func TestRefusalsOfEveryLayerAreRecorded(t *testing.T) {
	s := newScene(t, audit.Options{})
	c := s.serve(middleware.Options{}, s.plugin)
	c.With("Authorization", "").Post(call("1", "fine"))
	assert.Equal(t, line{Outcome: "refused", Status: 401, Layer: "auth", Reason: "unauthorized"}, s.nextTimed())
	c.With("Origin", "https://other.example").Post(call("1", "fine"))
	assert.Equal(t, "origin", s.next().Layer)
	c.Post(`{"jsonrpc"`)
	l := s.nextTimed()
	assert.Equal(t, line{Caller: "ann", Outcome: "refused", Status: 400, Layer: "headers", Reason: l.Reason}, l)
	c.With("Mcp-Name", "other").Post(call("1", "fine"))
	assert.Equal(t, "fine", s.next().Name)
	c.With("Mcp-Session-Id", "gone").Get()
	assert.Equal(t, 404, s.next().Status)
	c.With("Mcp-Session-Id", "gone").Post(mcptest.Notification("notifications/initialized", "{}"))
	assert.Equal(t, "notifications/initialized", s.next().Method)
}

func TestACallThatOutlivesItsPOSTIsRecordedWhenItEnds(t *testing.T) {
	s := newScene(t, audit.Options{})
	in := s.session(s.serve(middleware.Options{}, s.plugin))
	in.Post(call("1", "block")).Cut()
	in.Post(call("2", "fine"))
	s.expect("fine", "ok", 200)
	s.release <- struct{}{}
	s.expect("block", "ok", 200)
}

func TestCancellationsAreRecordedWhileTheToolStillRuns(t *testing.T) {
	s := newScene(t, audit.Options{})
	c := s.serve(middleware.Options{}, s.plugin)
	in := s.session(c)
	in.Post(call("1", "block"))
	<-s.started
	in.Post(mcptest.Notification("notifications/cancelled", `{"requestId":1}`))
	s.expect("block", "cancelled", 200)

	c.Stateless("1", "subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`).Cut()
	assert.Equal(t, "cancelled", s.next().Outcome)
}

func TestWhatOtherPluginsAnswerIsRecorded(t *testing.T) {
	s := newScene(t, audit.Options{})
	outer := middleware.Plugin{Name: "outer", Wrap: func(backend.Handler) backend.Handler {
		return backend.HandlerFunc(func(context.Context, *backend.Request) (json.RawMessage, error) { panic("on purpose") })
	}}
	inner := middleware.Plugin{Name: "inner", Middleware: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Mcp-Name") != "cached" {
				next.ServeHTTP(w, r)
			}
		})
	}}
	c := s.serve(middleware.Options{}, outer, s.plugin, inner)
	c.Stateless("1", "tools/call", `{"name":"fine"}`)
	s.expect("fine", "error", 200)
	c.Stateless("1", "tools/call", `{"name":"cached"}`)
	require.NoError(t, s.stack.Shutdown(t.Context()))
	assert.Len(t, s.lines, 1)
	s.expect("cached", "unknown", 200)
}

func TestARecordHasTheTraceRedactedArgumentsAndClippedText(t *testing.T) {
	s := newScene(t, audit.Options{Arguments: func(_, _ string, arguments json.RawMessage) json.RawMessage {
		return json.RawMessage(strings.ReplaceAll(string(arguments), "hunter2", "*"))
	}})
	in := s.session(s.serve(middleware.Options{}, s.plugin))
	const id = "0af7651916cd43dd8448eb211c80319c"
	in.Post(mcptest.Request("1", "tools/call",
		`{"name":"fine","arguments":{"password":"hunter2"},"_meta":{"traceparent":"00-`+id+`-b7ad6b7169203331-01"}}`))
	l := s.expect("fine", "ok", 200)
	assert.Equal(t, id, l.TraceID)
	assert.JSONEq(t, `{"password":"*"}`, l.Arguments)

	long := strings.Repeat("é", 5000)
	in.Post(mcptest.Request("1", "tools/call", `{"name":"\"}\n`+long+`","arguments":{"a":"`+long+`"}}`))
	assert.Len(t, s.expect("\"}\n"+long[:252]+"...", "error", 200).Arguments, 4096+len("..."))
}

func TestAloneItRecordsWhatHTTPShows(t *testing.T) {
	s := newScene(t, audit.Options{})
	for _, handler := range []http.Handler{
		mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.server }, nil),
		mcpgoserver.NewStreamableHTTPServer(mcpgoserver.NewMCPServer("test", "1")),
	} {
		web := httptest.NewServer(authenticate(s.plugin.Middleware(handler)))
		t.Cleanup(web.Close)
		in := s.session(mcptest.NewClient(t, web.URL).With("Authorization", "ann"))
		in.Post(call("1", "fail")).Reply()
		s.expect("fail", "accepted", 200)
		in.With("Mcp-Session-Id", "gone").Post(call("1", "fine"))
		s.expect("fine", "refused", 404)
		in.Post("{")
		assert.Equal(t, 400, s.next().Status)
		in.Do(http.MethodDelete, "")
	}
}

func TestRecordsGoToTheLoggerOfTheStackByDefault(t *testing.T) {
	s := newScene(t, audit.Options{})
	plugin, err := audit.New(audit.Options{})
	require.NoError(t, err)
	stack, err := middleware.New(gosdk.New(s.server), middleware.Options{Logger: slog.New(slog.NewJSONHandler(s, nil))}, middleware.Use(plugin))
	require.NoError(t, err)
	web := httptest.NewServer(stack)
	defer web.Close()

	mcptest.NewClient(t, web.URL).Session("2025-03-26")
	assert.Equal(t, "initialize", s.next().Method)
	assert.NoError(t, stack.Shutdown(t.Context()))
}
