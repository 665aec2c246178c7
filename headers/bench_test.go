package headers_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/headers"
)

const sessionCall = `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"sql","arguments":{"region":"eu"}}}`

var ordinary = map[string]request{
	"session":   post(sessionCall).with("Mcp-Session-Id", "abc").with("Mcp-Protocol-Version", "2025-11-25"),
	"endpoint":  post(sessionCall).at("?sessionId=abc"),
	"stateless": stateless("tools/call", `"name":"echo","arguments":{"text":"hi"},`).with("Mcp-Name", "echo"),
	"params":    call(`{"region":"eu","auth":{"tenant":42}}`).with("Mcp-Param-Region", "eu").with("Mcp-Param-Tenant-Id", "42"),
	"get":       get.with("Mcp-Session-Id", "abc"),
}

// deadlineWriter takes deadlines as a server's writer does.
type deadlineWriter struct{ *httptest.ResponseRecorder }

func (deadlineWriter) SetReadDeadline(time.Time) error { return nil }

// passing returns a function that serves r once. Unless reread, it reuses the first parse.
func passing(t testing.TB, r request, reread bool) func() {
	handler := wrap(t, headers.Options{ParamHeaders: sqlParams}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	w, in := deadlineWriter{httptest.NewRecorder()}, r.with("Accept", "application/json, text/event-stream").inMemory()
	handler.ServeHTTP(w, in)
	assert.Equal(t, http.StatusOK, w.Code)
	source := strings.NewReader("")
	body := io.NopCloser(source)
	return func() {
		if reread {
			source.Reset(r.body)
			in.Body = body
		}
		handler.ServeHTTP(w, in)
	}
}

func TestChecksAllocateNothingBeyondTheParse(t *testing.T) {
	for name, r := range ordinary {
		// The least of many runs, because the race detector makes sync.Pool drop items at random.
		serveOne, least := passing(t, r, false), 1.0
		for i := 0; i < 1000 && least > 0; i++ {
			least = testing.AllocsPerRun(1, serveOne)
		}
		assert.Zero(t, least, name)
	}
}

func BenchmarkHeaders(b *testing.B) {
	for name, r := range ordinary {
		b.Run(name, func(b *testing.B) {
			serveOne := passing(b, r, true)
			b.ReportAllocs()
			for b.Loop() {
				serveOne()
			}
		})
	}
}
