package main

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
)

//go:embed console.html
var consolePage string

// console serves a page from which to try the endpoint at /mcp. Its policy lets the
// page run its own script and style, talk to its own origin, and parse no string as markup.
func console() http.Handler {
	page := strings.ReplaceAll(consolePage, "\r\n", "\n") // as a browser does before it hashes
	policy := strings.Join([]string{
		"default-src 'none'",
		"script-src " + hashSource(page, `<script type="module">`, "</script>"),
		"style-src " + hashSource(page, "<style>", "</style>"),
		"connect-src 'self'",
		"img-src data:", // the empty icon, which spares a request for /favicon.ico
		"base-uri 'none'",
		"form-action 'none'",
		"frame-ancestors 'none'",
		"require-trusted-types-for 'script'",
		"trusted-types 'none'",
	}, "; ")
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		_, _ = io.WriteString(w, page)
	})
}

// hashSource names the text between two tags, in the form that a Content-Security-Policy takes.
func hashSource(page, startTag, endTag string) string {
	_, rest, _ := strings.Cut(page, startTag)
	content, _, _ := strings.Cut(rest, endTag)
	sum := sha256.Sum256([]byte(content))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
