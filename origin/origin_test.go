package origin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/origin"
)

var accept = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func wrap(t testing.TB, options origin.Options, next http.Handler) http.Handler {
	t.Helper()
	check, err := origin.New(options)
	require.NoError(t, err)
	return check(next)
}

func serve(t *testing.T, options origin.Options, next http.Handler) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(wrap(t, options, next))
	t.Cleanup(server.Close)
	return server
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

// send takes headers as pairs of name and value. Host changes the header, never where the request goes.
func send(t *testing.T, server *httptest.Server, method string, headers ...string) reply {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, server.URL, nil)
	require.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	response, err := server.Client().Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return reply{response.StatusCode, response.Header, body}
}

func (r reply) assertForbidden(t *testing.T, option, input string) {
	t.Helper()
	if !assert.Equal(t, http.StatusForbidden, r.status, input) {
		return
	}
	var refusal struct {
		Error struct {
			Code    int
			Message string
		}
	}
	require.NoError(t, json.Unmarshal(r.body, &refusal))
	assert.Equal(t, -32600, refusal.Error.Code)
	assert.Contains(t, refusal.Error.Message, option, input)
	assert.Empty(t, r.header.Get("Access-Control-Allow-Origin"), input)
	assert.Equal(t, "Origin", r.header.Get("Vary"))
}

func origins(entries ...string) origin.Options { return origin.Options{AllowedOrigins: entries} }
func hosts(entries ...string) origin.Options   { return origin.Options{AllowedHosts: entries} }

func TestOnlyAllowedOriginsPass(t *testing.T) {
	isPartner := func(r *http.Request, origin string) bool {
		return r.Method == http.MethodPost && (origin == "https://partner.test" || origin == "null")
	}
	for name, c := range map[string]struct {
		options      origin.Options
		pass, refuse []string
	}{
		"loopback by default": {
			pass: []string{"http://localhost", "http://localhost:6274", "https://LOCALHOST", "http://127.0.0.1:3000", "http://127.8.9.1", "http://[::1]:3000"},
			refuse: []string{
				"https://evil.test", "null", "file://", "localhost", "http://localhost.evil.test", "http://127.0.0.1.evil.test",
				"http://localhost@evil.test", "http://evil.test@localhost", "http://evil.test/localhost", "http://evil.test#@localhost",
				"http://0.0.0.0", "http://192.0.2.1", "http://app.localhost", "tauri://localhost", "http://localhost:", "http://localhost:0",
				"http://localhost:65536", "http://[::1", "http://[127.0.0.1]", "http://[::1%lo]", "http://localhoſt",
				"http://localhost, https://evil.test", "http://localhost https://evil.test",
			},
		},
		"exact": {
			options: origins("https://App.example.com", "http://dev.test:8080", "https://port.test:443", "http://[2001:db8:0::1]"),
			pass:    []string{"https://app.example.com", "https://app.example.com:443", "http://dev.test:8080", "https://port.test", "http://[2001:db8::1]"},
			refuse: []string{
				"http://localhost", "http://app.example.com", "https://app.example.com:8443", "https://app.example.com.evil.test",
				"https://x.app.example.com", "https://app.example.com/", "http://dev.test", "http://[2001:db8::2]",
			},
		},
		"subdomains": {
			options: origins("https://*.example.com", "http://*.dev.test:3000"),
			pass:    []string{"https://a.example.com", "https://a.b.example.com", "http://a.dev.test:3000"},
			refuse: []string{
				"https://example.com", "https://.example.com", "https://evilexample.com", "http://a.example.com", "https://a.example.com:8443",
				"https://evil.test/.example.com", "https://evil.test?.example.com", "https://*.example.com", "http://a.dev.test",
			},
		},
		"any scheme": {
			options: origins("chrome-extension://abc", "vscode-webview://*.host", "app://."),
			pass:    []string{"chrome-extension://abc", "vscode-webview://x1.host", "app://."},
			refuse:  []string{"chrome-extension://abcd", "moz-extension://abc", "https://abc"},
		},
		"all": {options: origins("*"), pass: []string{"https://evil.test", "null"}},
		"func alone": {
			options: origin.Options{AllowOriginFunc: isPartner},
			pass:    []string{"https://partner.test", "null"},
			refuse:  []string{"http://localhost", "https://evil.test"},
		},
		"func beside a list": {
			options: origin.Options{AllowOriginFunc: isPartner, AllowedOrigins: []string{"https://app.test"}},
			pass:    []string{"https://partner.test", "https://app.test"},
			refuse:  []string{"https://evil.test"},
		},
		"AllowedHosts keeps the default": {options: hosts("*"), pass: []string{"http://localhost:1"}, refuse: []string{"https://evil.test"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, c.options, accept)
			assert.Equal(t, http.StatusOK, send(t, server, http.MethodPost).status, "no Origin")
			for _, value := range c.pass {
				got := send(t, server, http.MethodPost, "Origin", value)
				assert.Equal(t, http.StatusOK, got.status, value)
				assert.Contains(t, []string{value, "*"}, got.header.Get("Access-Control-Allow-Origin"))
			}
			for _, value := range c.refuse {
				send(t, server, http.MethodPost, "Origin", value).assertForbidden(t, "AllowedOrigins", value)
			}
		})
	}
}

func TestOnlyAllowedHostsPass(t *testing.T) {
	for name, c := range map[string]struct {
		options      origin.Options
		pass, refuse []string
	}{
		"loopback by default": {
			pass:   []string{"localhost", "LocalHost:8081", "127.0.0.1:1", "[::1]", "[::1]:8081"},
			refuse: []string{"mcp.example.com", "localhost.evil.test", "127.0.0.1.evil.test:80", "0.0.0.0:8081", "127.1", "localhost:x"},
		},
		"a sidecar's public host": {
			options: hosts("mcp.example.com"),
			pass:    []string{"mcp.example.com", "MCP.example.com:8443"},
			refuse:  []string{"localhost", "x.mcp.example.com", "example.com"},
		},
		"ports": {
			options: hosts("a.test:8443", "b.test:443", "[2001:db8::1]:8080"),
			pass:    []string{"a.test:8443", "b.test", "b.test:443", "[2001:db8::1]:8080"},
			refuse:  []string{"a.test", "a.test:443", "b.test:80", "[2001:db8::1]"},
		},
		"subdomains":                       {options: hosts("*.example.com"), pass: []string{"a.example.com", "a.b.example.com:1"}, refuse: []string{"example.com", "aexample.com"}},
		"all":                              {options: hosts("*"), pass: []string{"any.test", "localhost"}},
		"AllowedOrigins keeps the default": {options: origins("*"), pass: []string{"localhost"}, refuse: []string{"evil.test"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, c.options, accept)
			for _, host := range c.pass {
				assert.Equal(t, http.StatusOK, send(t, server, http.MethodGet, "Host", host).status, host)
			}
			for _, host := range c.refuse {
				send(t, server, http.MethodGet, "Host", host).assertForbidden(t, "AllowedHosts", host)
			}
		})
	}
}

func arrivingOn(local net.Addr, host string) *http.Request {
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, local)
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/mcp", nil)
	r.Host = host
	return r
}

func status(handler http.Handler, r *http.Request) int {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w.Code
}

func TestDefaultHostCheckAppliesOnlyOnLoopback(t *testing.T) {
	byDefault, listed := wrap(t, origin.Options{}, accept), wrap(t, hosts("other.test"), accept)
	for _, c := range []struct {
		local net.Addr
		want  int
	}{
		{&net.TCPAddr{IP: net.ParseIP("192.0.2.1")}, http.StatusOK},
		{&net.UnixAddr{Name: "mcp.sock"}, http.StatusOK},
		{nil, http.StatusOK},
		{&net.TCPAddr{IP: net.IPv6loopback}, http.StatusForbidden},
		{&net.UDPAddr{IP: net.IPv6loopback, Port: 443}, http.StatusForbidden},
	} {
		r := arrivingOn(c.local, "mcp.example.com")
		assert.Equal(t, c.want, status(byDefault, r), c.local)
		assert.Equal(t, http.StatusForbidden, status(listed, r), c.local)
		r.Header.Set("Origin", "http://mcp.example.com")
		assert.Equal(t, http.StatusForbidden, status(byDefault, r), "a rebinding page on %v", c.local)
	}
}

func TestOwnPagePassesOnlyIfItsHostIsListed(t *testing.T) {
	server := serve(t, hosts("mcp.test", "*.apps.test", "*"), accept)
	for _, c := range []struct {
		host, origin string
		want         int
	}{
		{"mcp.test", "https://mcp.test", http.StatusOK},
		{"mcp.test:443", "https://mcp.test", http.StatusOK},
		{"mcp.test:8080", "http://mcp.test:8080", http.StatusOK},
		{"a.apps.test", "https://a.apps.test", http.StatusOK},
		{"a.apps.test", "https://b.apps.test", http.StatusForbidden},
		{"mcp.test", "https://mcp.test:8443", http.StatusForbidden},
		{"mcp.test", "app://mcp.test", http.StatusForbidden},
		{"evil.test", "http://evil.test", http.StatusForbidden},
	} {
		assert.Equal(t, c.want, send(t, server, http.MethodPost, "Host", c.host, "Origin", c.origin).status, c)
	}
}

func TestPlainPageIsNotTheOwnPageOfATLSServer(t *testing.T) {
	server := httptest.NewUnstartedServer(wrap(t, hosts("mcp.test"), accept))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	assert.Equal(t, http.StatusOK, send(t, server, http.MethodPost, "Host", "mcp.test", "Origin", "https://mcp.test").status)
	send(t, server, http.MethodPost, "Host", "mcp.test", "Origin", "http://mcp.test").assertForbidden(t, "AllowedOrigins", "http")
}

func TestForeignPagesAreRefusedOnEveryMethod(t *testing.T) {
	server := serve(t, origin.Options{}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("reached the handler") }))
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodDelete, http.MethodOptions} {
		for _, headers := range [][]string{
			{"Origin", "https://evil.test"},
			{"Origin", "https://evil.test", "Access-Control-Request-Method", "POST"},
			{"Origin", "http://localhost", "Origin", "https://evil.test"},
			{"Sec-Fetch-Site", "cross-site"},
			{"Sec-Fetch-Site", "cross-site", "Origin", ""},
		} {
			assert.Equal(t, http.StatusForbidden, send(t, server, method, headers...).status, "%s %q", method, headers)
		}
	}
}

func TestFetchMetadataMattersOnlyWithoutAnOrigin(t *testing.T) {
	server := serve(t, origins("https://app.test"), accept)
	for _, site := range []string{"none", "same-origin", "same-site"} {
		assert.Equal(t, http.StatusOK, send(t, server, http.MethodGet, "Sec-Fetch-Site", site).status, site)
	}
	assert.Equal(t, http.StatusOK, send(t, server, http.MethodGet, "Sec-Fetch-Site", "cross-site", "Origin", "https://app.test").status)
}

var unauthorized = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	w.WriteHeader(http.StatusUnauthorized)
})

func TestPreflightIsAnsweredBeforeAuth(t *testing.T) {
	const asked = "authorization,content-type,last-event-id,mcp-method,mcp-name,mcp-param-region,mcp-protocol-version,mcp-session-id,traceparent,x-tenant"
	for entry, want := range map[string]string{"https://*.app.test": "https://a.app.test", "*": "*"} {
		server := serve(t, origins(entry), unauthorized)
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
			got := send(t, server, http.MethodOptions, "Origin", "https://a.app.test",
				"Access-Control-Request-Method", method, "Access-Control-Request-Headers", asked)
			assert.Equal(t, http.StatusNoContent, got.status)
			assert.Equal(t, want, got.header.Get("Access-Control-Allow-Origin"))
			assert.Equal(t, method, got.header.Get("Access-Control-Allow-Methods"))
			assert.Equal(t, asked, got.header.Get("Access-Control-Allow-Headers"))
			assert.Equal(t, "600", got.header.Get("Access-Control-Max-Age"))
			assert.Empty(t, got.header.Get("Access-Control-Allow-Credentials"))
		}
		assert.Equal(t, http.StatusUnauthorized, send(t, server, http.MethodOptions).status, "OPTIONS that is no preflight")
	}
}

func TestPageCanReadTheHeadersOfAnError(t *testing.T) {
	options := origin.Options{AllowedOrigins: []string{"https://app.test"}, AllowCredentials: true}
	got := send(t, serve(t, options, unauthorized), http.MethodPost, "Origin", "https://app.test")
	assert.Equal(t, http.StatusUnauthorized, got.status)
	assert.Equal(t, "https://app.test", got.header.Get("Access-Control-Allow-Origin"))
	assert.Equal(t, "true", got.header.Get("Access-Control-Allow-Credentials"))
	assert.Equal(t, "Origin", got.header.Get("Vary"))
	assert.ElementsMatch(t, []string{"mcp-session-id", "mcp-protocol-version", "www-authenticate", "retry-after"},
		strings.Split(strings.ToLower(got.header.Get("Access-Control-Expose-Headers")), ", "))
}

func TestBadOptionsAreNamedAndQuoted(t *testing.T) {
	for _, entry := range []string{
		"", "null", "example.com", "https://", "://a.test", "https://a.test/", "https://a.test/mcp", "https://u@a.test", " https://a.test",
		"https://*", "https://*.", "https://*example.com", "https://a.*.test", "https://*.*.test", "https://.a.test", "http://localhost:*", "https://bücher.test",
	} {
		_, err := origin.New(origins("https://good.test", entry))
		assert.ErrorContains(t, err, "AllowedOrigins has "+strconv.Quote(entry))
	}
	for _, entry := range []string{"", "https://a.test", "a.test/", "*a.test", "*.", ".a.test", "a.test:", "a.test:99999", "::1", "*[::1]", "*127.0.0.1"} {
		_, err := origin.New(hosts(entry))
		assert.ErrorContains(t, err, "AllowedHosts has "+strconv.Quote(entry))
	}
	_, err := origin.New(origin.Options{AllowedOrigins: []string{"https://a.test", "*"}, AllowCredentials: true})
	assert.ErrorContains(t, err, "AllowCredentials")
}

func TestRefusalsAreLoggedAtDebugWithoutTheSession(t *testing.T) {
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	r := httptest.NewRequest(http.MethodPost, "/mcp?sessionId=secret", nil)
	r.Header.Set("Origin", "https://evil.test")
	status(wrap(t, origin.Options{Logger: logger}, accept), r)
	assert.Contains(t, log.String(), "level=DEBUG")
	assert.Contains(t, log.String(), "evil.test")
	assert.NotContains(t, log.String(), "secret")
}

func TestRepeatedHeadersCountOnce(t *testing.T) {
	const page = "http://localhost:3000"
	server := serve(t, origin.Options{}, accept)
	for _, doubled := range [][]string{{"Origin", page, "Origin", page}, {"Origin", page + ", " + page}, {"Origin", page + "," + page}} {
		got := send(t, server, http.MethodPost, doubled...)
		assert.Equal(t, http.StatusOK, got.status)
		assert.Equal(t, []string{page}, got.header["Access-Control-Allow-Origin"])

		got = send(t, server, http.MethodOptions,
			append(doubled, "Access-Control-Request-Method", "POST, POST", "Access-Control-Request-Headers", "content-encoding")...)
		assert.Equal(t, "POST", got.header.Get("Access-Control-Allow-Methods"))
		assert.Equal(t, "content-encoding", got.header.Get("Access-Control-Allow-Headers"))
	}
	send(t, server, http.MethodPost, "Origin", page+", http://localhost").assertForbidden(t, "two different values", "two origins")
	send(t, server, http.MethodGet, "Sec-Fetch-Site", "cross-site, cross-site").assertForbidden(t, "cross-site", "no origin")
}
