package ssehandler_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/ssehandler"
)

func TestTheEndpointEventNamesAPathThatWorks(t *testing.T) {
	t.Parallel()
	mounted := func(next http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/api/", next)
		return mux
	}
	stripped := func(next http.Handler) http.Handler { return mounted(http.StripPrefix("/api", next)) }
	synthetic := func(next http.Handler) http.Handler { // as adapters for serverless platforms build requests
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r = r.Clone(r.Context())
			r.RequestURI = ""
			next.ServeHTTP(w, r)
		})
	}
	for name, test := range map[string]struct {
		front             func(http.Handler) http.Handler
		option, get, want string
	}{
		"under a prefix":          {front: mounted, get: "/api/mcp/sse", want: "/api/mcp/sse?"},
		"under a stripped prefix": {front: stripped, get: "/api/mcp/", want: "/api/mcp/?"},
		"escaped":                 {front: stripped, get: "/api/a%2Fb%20c%0A", want: "/api/a%2Fb%20c%0A?"},
		"with a query":            {get: "/mcp?x=1", want: "/mcp?x=1&"},
		"that looks like a host":  {get: "//other/mcp", want: "/other/mcp?"},
		"with no RequestURI":      {front: synthetic, get: "/mcp", want: "/mcp?"},
		"configured":              {option: "/public", get: "/mcp", want: "/public?"},
		"configured with a query": {option: "/public?x=1", get: "/mcp", want: "/public?x=1&"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t, setup{Front: test.front, Options: ssehandler.Options{Endpoint: test.option}})
			root := strings.TrimSuffix(c.a.url, "/mcp")
			stream := c.a.client.At(root + test.get).Get()
			endpoint := stream.Event().Data
			assert.Equal(t, test.want+"sessionId="+stream.Header.Get("Mcp-Session-Id"), endpoint)
			assert.Equal(t, http.StatusAccepted, c.a.client.At(root+endpoint).Post(rpc("echo", `{"a":1}`)).StatusCode)
			assert.JSONEq(t, `{"a":1}`, string(stream.Reply().Result))
		})
	}
}
