package middleware_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/mux"
	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/origin"
)

func TestTheStackWorksWhereverItIsMounted(t *testing.T) {
	at := func(pattern string, next http.Handler) http.Handler {
		router := http.NewServeMux()
		router.Handle(pattern, next)
		return router
	}
	for path, front := range map[string]func(http.Handler) http.Handler{
		"/":              nil,
		"/kept/mcp":      func(h http.Handler) http.Handler { return at("/kept/", h) },
		"/stripped/mcp/": func(h http.Handler) http.Handler { return at("/stripped/", http.StripPrefix("/stripped", h)) },
		"/whole":         func(h http.Handler) http.Handler { return at("/whole", http.StripPrefix("/whole", h)) },
		"/t/a%20b/mcp":   func(h http.Handler) http.Handler { return at("/t/{tenant}/mcp", h) },
		"/a/b/mcp": func(h http.Handler) http.Handler {
			return http.StripPrefix("/a", at("/b/", http.StripPrefix("/b", h)))
		},
		"/gorilla/mcp": func(h http.Handler) http.Handler {
			router := mux.NewRouter()
			router.PathPrefix("/gorilla").Subrouter().Handle("/mcp", h)
			return router
		},
	} {
		t.Run(path, func(t *testing.T) {
			inField(t, withSessions, fieldSetup{Front: front}, func(f *field) {
				c := f.connectAs(f.client.At(fieldRoot+path), mcptest.Initialize(f.revision))
				used, _, _ := strings.Cut(c.URL, "?")
				assert.Equal(f, fieldRoot+path, used)
				c.works(path)
			})
		})
	}
}

func TestASidecarsPublicHostMustBeListed(t *testing.T) {
	hosts := []string{"mcp.example.com", "MCP.example.com:8443"}
	inField(t, everyGeneration, fieldSetup{}, func(f *field) {
		listed := deploy(f.T, f.revision, fieldSetup{Options: middleware.Options{Origin: origin.Options{AllowedHosts: hosts[:1]}}})
		for _, host := range hosts {
			c := f.connect().with("Host", host, "X-Forwarded-Host", "localhost")
			for _, r := range []*mcptest.Response{c.call(work{}), c.Get(), c.Do(http.MethodDelete, "")} {
				f.expectRefusal(r, http.StatusForbidden, "AllowedHosts", host)
			}
			listed.connectAs(listed.client.With("Host", host), mcptest.Initialize(f.revision)).works(host)
		}
	})
}

func TestAListedOriginOfAnySchemeIsServedAndCanReadAChallenge(t *testing.T) {
	origins := []string{"chrome-extension://abc", "moz-extension://1b2c-3d", "vscode-webview://0abc", "tauri://localhost", "https://app.example.com"}
	setup := fieldSetup{Options: middleware.Options{Auth: byUser, Origin: origin.Options{AllowedOrigins: origins}}}
	inField(t, everyGeneration, setup, func(f *field) {
		for _, listed := range origins {
			page := f.client.With("Origin", listed, "Sec-Fetch-Site", "cross-site")
			for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
				r := page.Do(method, "")
				assert.Equal(f, http.StatusUnauthorized, r.StatusCode, listed)
				assert.Contains(f, r.Header.Get("WWW-Authenticate"), "/metadata")
				assert.Equal(f, listed, r.Header.Get("Access-Control-Allow-Origin"))
				assert.Contains(f, strings.ToLower(r.Header.Get("Access-Control-Expose-Headers")), "www-authenticate")
			}
			c := f.connectAs(page.With("Authorization", "Bearer ada.1"), mcptest.Initialize(f.revision))
			c.works(listed)
			f.expectRefusal(c.with("Origin", listed+"d").call(work{}), http.StatusForbidden, "AllowedOrigins", listed)
		}
	})
}
