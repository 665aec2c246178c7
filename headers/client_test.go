package headers_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/headers"
)

const (
	ping         = `{"jsonrpc":"2.0","id":7,"method":"ping"}`
	initialize   = `{"jsonrpc":"2.0","id":7,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`
	notification = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	answer       = `{"jsonrpc":"2.0","id":7,"result":{}}`
	meta         = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
)

// echo stands for a foreign handler, which reads the body for itself.
var echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
})

func wrap(t testing.TB, options headers.Options, next http.Handler) http.Handler {
	t.Helper()
	check, err := headers.New(options)
	require.NoError(t, err)
	return check(next)
}

func serve(t *testing.T, options headers.Options) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(wrap(t, options, echo))
	t.Cleanup(server.Close)
	return server
}

type request struct {
	method, query, body string
	header              http.Header
}

func bodiless(method string) request { return request{method: method, header: http.Header{}} }

func post(body string) request {
	return request{method: http.MethodPost, body: body, header: http.Header{"Content-Type": {"application/json"}}}
}

// stateless is a request under 2026-07-28. Params are members, each with a comma after it.
func stateless(method, params string) request {
	return post(`{"jsonrpc":"2.0","id":7,"method":"`+method+`","params":{`+params+meta+`}}`).
		with("Mcp-Protocol-Version", "2026-07-28").with("Mcp-Method", method)
}

func call(arguments string) request {
	return stateless("tools/call", `"name":"sql","arguments":`+arguments+`,`).with("Mcp-Name", "sql")
}

// with replaces a header, spelled as given. No lines remove it.
func (r request) with(name string, lines ...string) request {
	r.header = r.header.Clone()
	r.header[name] = lines
	return r
}

func (r request) at(query string) request {
	r.query = query
	return r
}

type reply struct {
	sent   request
	status int
	body   string
}

func (r request) send(t *testing.T, server *httptest.Server) reply {
	t.Helper()
	out, err := http.NewRequestWithContext(t.Context(), r.method, server.URL+r.query, strings.NewReader(r.body))
	require.NoError(t, err)
	out.Header = r.header
	response, err := server.Client().Do(out)
	require.NoError(t, err)
	return r.read(t, response)
}

func (r request) read(t *testing.T, response *http.Response) reply {
	t.Helper()
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return reply{r, response.StatusCode, string(body)}
}

// inMemory is the request as a handler gets it.
func (r request) inMemory() *http.Request {
	in := httptest.NewRequest(r.method, "/mcp"+r.query, strings.NewReader(r.body))
	in.Header = r.header
	return in
}

func assertPass(t *testing.T, server *httptest.Server, requests ...request) {
	t.Helper()
	for _, r := range requests {
		got := r.send(t, server)
		assert.Equal(t, http.StatusOK, got.status, "%.300v", r)
		assert.Equal(t, r.body, got.body)
	}
}

type refusal struct {
	status, code int
	id, cause    string
}

func (want refusal) assert(t *testing.T, server *httptest.Server, requests ...request) {
	t.Helper()
	for _, r := range requests {
		want.match(t, r.send(t, server))
	}
}

func (want refusal) match(t *testing.T, got reply) {
	t.Helper()
	if !assert.Equal(t, want.status, got.status, "%.300v", got) {
		return
	}
	var message struct {
		ID    json.RawMessage
		Error struct {
			Code    int
			Message string
		}
	}
	require.NoError(t, json.Unmarshal([]byte(got.body), &message))
	assert.Equal(t, want.code, message.Error.Code, "%.300v", got)
	assert.Equal(t, want.id, string(message.ID), "%.300v", got)
	assert.Contains(t, message.Error.Message, want.cause, "%.300v", got.sent)
}
