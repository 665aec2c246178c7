package origin_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/origin"
)

// passing returns a function that serves one request, from a page if page is not empty.
func passing(t testing.TB, page string) func() {
	handler, w := wrap(t, origin.Options{}, accept), httptest.NewRecorder()
	r := arrivingOn(&net.TCPAddr{IP: net.IPv6loopback}, "127.0.0.1:8081")
	if page != "" {
		r.Header.Set("Origin", page)
	}
	assert.Equal(t, http.StatusOK, status(handler, r))
	return func() {
		clear(w.Header())
		handler.ServeHTTP(w, r)
	}
}

func TestChecksAllocateNothing(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(100, passing(t, "")))
	assert.LessOrEqual(t, testing.AllocsPerRun(100, passing(t, "http://localhost:6274")), 1.0, "rs/cors makes one for a page")
}

func BenchmarkOrigin(b *testing.B) {
	for name, page := range map[string]string{"program": "", "page": "http://localhost:6274"} {
		b.Run(name, func(b *testing.B) {
			serveOne := passing(b, page)
			b.ReportAllocs()
			for b.Loop() {
				serveOne()
			}
		})
	}
}
