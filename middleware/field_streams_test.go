package middleware_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
)

func TestANewGETReplacesOneThatAProxyStillHolds(t *testing.T) {
	inField(t, withSessions, fieldSetup{}, func(f *field) {
		c := f.connect()
		older := c.listen()
		f.announce()
		older.Message()

		newer := c.Get()
		require.Equal(f, http.StatusOK, newer.StatusCode)
		f.announce()
		assert.Equal(f, toolsChanged, newer.Message().Method)
		assert.NotContains(f, older.Text(), toolsChanged)

		// This time the proxy has stopped reading, so the server is stuck in a write to it.
		f.announce()
		synctest.Wait()
		began := time.Now()
		assert.Equal(f, toolsChanged, c.Resume(newer.LastID).Message().Method)
		assert.Zero(f, time.Since(began))
	})
}

func TestAStreamThatIsCutInMidCallResumesAfterTheCallHasEnded(t *testing.T) {
	inField(t, []string{revGetFirst, revBatches, revPlain, revPriming}, fieldSetup{}, func(f *field) {
		c := f.connect()
		call := c.call(work{Text: "ok", Steps: 4, Pause: time.Second})
		f.expectSteps(call, 1, 2)
		call.Cut()
		time.Sleep(time.Minute)

		// As EventSource does it: the first URL, and no header but this one.
		resumed := f.client.With("Accept", "text/event-stream", "Content-Type", "").Resume(call.LastID)
		f.expectSteps(resumed, 3, 4)
		assert.Equal(f, "ok", f.textOf(resumed.Message()))
		if c.stream != nil {
			c.stream = resumed
		}
		c.works("in the same session, which is still initialized")
	})
}

func TestACallThatIsSilentForMinutesGetsHeadersAndThenKeepAlives(t *testing.T) {
	const proxyPatience = time.Minute
	var setup fieldSetup
	setup.Core.KeepAlive = mcptest.Patience - time.Second // the default would tie with the test client's wait for headers
	inField(t, everyGeneration, setup, func(f *field) {
		began := time.Now()
		r := f.connect().call(work{Text: "ok", Pause: 10 * time.Minute})
		assert.Equal(f, "text/event-stream", r.Header.Get("Content-Type"))
		assert.Less(f, time.Since(began), proxyPatience)
		r.Patience = proxyPatience
		assert.Equal(f, "ok", f.textOf(r.Reply()))
	})
}

func TestStreamsAndLateResultsOutliveTheServersTimeouts(t *testing.T) {
	for name, http2 := range map[string]bool{"HTTP1": false, "HTTP2": true} {
		t.Run(name, func(t *testing.T) {
			inField(t, everyGeneration, fieldSetup{Timeout: 2 * time.Second, HTTP2: http2}, func(f *field) {
				c := f.connect()
				listening := c.listen()
				time.Sleep(3 * time.Second)
				f.announce()
				assert.Equal(f, toolsChanged, listening.Message().Method)

				call := c.call(work{Text: "ok", Steps: 2, Pause: 3 * time.Second})
				f.expectSteps(call, 1, 2)
				assert.Equal(f, "ok", f.textOf(call.Message()))
				assert.Equal(f, "ok", f.textOf(c.with("Accept", "application/json").call(work{Text: "ok", Pause: 3 * time.Second}).Reply()))
			})
		})
	}
}

func TestAClientThatStopsReadingDelaysNoOtherAndIsKeptLittle(t *testing.T) {
	const broadcasts = 40
	params := json.RawMessage(fmt.Sprintf(`{"padding":%q}`, strings.Repeat("x", 4<<10)))
	inField(t, everyGeneration, fieldSetup{}, func(f *field) {
		var setup fieldSetup
		var err error
		setup.Core.Store, err = store.NewMemory(store.MemoryOptions{MaxStreamBytes: 32 << 10})
		require.NoError(f, err)
		f = deploy(f.T, f.revision, setup)
		stalled, reading, began := f.connect().listen(), f.connect().listen(), time.Now()
		for range broadcasts {
			require.NoError(f, f.stack.Broadcast(f.Context(), toolsChanged, params))
			require.Equal(f, toolsChanged, reading.Message().Method)
		}
		assert.Zero(f, time.Since(began))
		if f.revision == revStateless { // it has no log
			return
		}
		for kept := 0; !strings.HasPrefix(stalled.Block().Comment, "lost"); kept++ {
			require.Less(f, kept, broadcasts/2)
		}
	})
}

// loggingWriter hides all that the server's writer can do besides writing.
type loggingWriter struct{ http.ResponseWriter }

type unwrappingWriter struct{ loggingWriter }

func (w unwrappingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

type flushingWriter struct{ loggingWriter }

func (w flushingWriter) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

// wrappedWriters returns a deployment with the wrapper before the stack, and one with it inside.
func wrappedWriters(wrap func(loggingWriter) http.ResponseWriter) map[string]fieldSetup {
	logging := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(wrap(loggingWriter{w}), r) })
	}
	var inside fieldSetup
	inside.Auth = logging
	return map[string]fieldSetup{"before": {Front: logging}, "inside": inside}
}

func TestStreamsWorkBehindAWriterThatOnlyUnwrapsOrOnlyFlushes(t *testing.T) {
	for kind, wrap := range map[string]func(loggingWriter) http.ResponseWriter{
		"Unwrap": func(w loggingWriter) http.ResponseWriter { return unwrappingWriter{w} },
		"Flush":  func(w loggingWriter) http.ResponseWriter { return flushingWriter{w} },
	} {
		for place, setup := range wrappedWriters(wrap) {
			t.Run(kind+" "+place, func(t *testing.T) {
				inField(t, everyGeneration, setup, func(f *field) {
					began := time.Now()
					call := f.connect().call(work{Text: "ok", Steps: 1, Pause: time.Second})
					f.expectSteps(call, 1, 1)
					assert.Equal(f, time.Second, time.Since(began))
					assert.Equal(f, "ok", f.textOf(call.Message()))
				})
			})
		}
	}
}

func TestAWriterThatCannotFlushIsNamedInTheError(t *testing.T) {
	for place, setup := range wrappedWriters(func(w loggingWriter) http.ResponseWriter { return w }) {
		t.Run(place, func(t *testing.T) {
			inField(t, []string{revPriming, revStateless}, setup, func(f *field) {
				c := f.connect()
				f.expectRefusal(f.client.Get(), http.StatusMethodNotAllowed, "loggingWriter cannot flush", "GET")
				assert.Equal(f, "ok", f.textOf(c.call(work{Text: "ok", Steps: 1}).Message()))
				c.works("as plain JSON")
			})
		})
	}
}
