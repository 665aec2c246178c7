package headers_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/headers"
)

func TestNextHandlerGetsADoubledHeaderOnce(t *testing.T) {
	seen := make(chan http.Header, 1)
	server := httptest.NewServer(wrap(t, headers.Options{ParamHeaders: sqlParams},
		http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header })))
	defer server.Close()
	for _, clean := range []request{
		call(`{"region":"eu"}`).with("Mcp-Param-Region", "eu"),
		call(`{"region":"a, b"}`).with("Mcp-Param-Region", "a, b"),
		call(`{"region":"a,a"}`).with("Mcp-Param-Region", "a,a"),
		call(`{"region":"é"}`).with("Mcp-Param-Region", "=?base64?w6k=?="),
		call(`{"region":42}`).with("Mcp-Param-Region", "42"),
		post(ping).with("Mcp-Session-Id", "s").with("Mcp-Method", "ping"),
		get.with("Mcp-Session-Id", "s").with("Last-Event-Id", "s~1"),
	} {
		for name, lines := range clean.header {
			v := lines[0]
			for _, sent := range [][]string{{v}, {v, v}, {v + ", " + v}, {v + "," + v}, {v + ", " + v, v}, {v + ", " + v + "," + v}} {
				if got := clean.with(name, sent...).send(t, server); assert.Equal(t, http.StatusOK, got.status, "%v", got) {
					assert.Equal(t, lines, (<-seen)[name], sent)
				}
			}
		}
	}
}

func TestJoinedValuesThatDifferAreRefused(t *testing.T) {
	server, r := serve(t, headers.Options{ParamHeaders: sqlParams}), call(`{"region":"a, b"}`).with("Mcp-Param-Region", "a, b")
	mismatch(`Mcp-Method is "tools/call, ping"`).assert(t, server, r.with("Mcp-Method", "tools/call, ping"))
	mismatch(`Mcp-Name is "other, sql"`).assert(t, server, r.with("Mcp-Name", "other, sql"))
	mismatch("two different").assert(t, server, r.with("Mcp-Param-Region", "a", "b"))
	mismatch("differs").assert(t, server, r.with("Mcp-Param-Region", "a, b, a"))
	refusal{400, -32600, "7", "two sessions"}.assert(t, server, post(ping).with("Mcp-Session-Id", "a, b"))
}
