package ssehandler_test

// These tests are of what parking changes. That it changes nothing else shows when the whole package runs with -park.

import (
	"compress/gzip"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
)

// parking returns a setup that parks streams, behind front if that is not nil, and the count of its running handlers.
func parking(front func(http.Handler) http.Handler) (setup, *atomic.Int32) {
	running := &atomic.Int32{}
	return setup{Options: ssehandler.Options{ParkIdleStreams: true}, Front: func(next http.Handler) http.Handler {
		if front != nil {
			next = front(next)
		}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			running.Add(1)
			defer running.Add(-1)
			next.ServeHTTP(w, r)
		})
	}}, running
}

func TestAParkedStreamGoesOnWithoutItsHandler(t *testing.T) {
	t.Parallel()
	s, running := parking(nil)
	simulate(t, s, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPlain)
		stream := listenTo(session)
		synctest.Wait()
		assert.Zero(t, running.Load())
		assert.True(t, stream.Close, "the client is told not to use the connection again")

		staysQuiet(t, stream, 10*time.Minute)
		large := numbered(2)[:1] + `"pad":"` + strings.Repeat("x", 3<<20) + `",` + numbered(2)[1:]
		c.b.send(t, session, numbered(1), large)
		assert.Equal(t, messageBlock(session.SessionID(), 1, numbered(1)), stream.Block().Raw)
		assert.Len(t, stream.Block().Data, len(large))
		assert.Empty(t, c.fired("StreamClosed"))

		successor := listenTo(session.At(c.b.url))
		assert.Equal(t, retryBlock, stream.Text())
		c.a.send(t, session, numbered(3))
		assert.Equal(t, numbered(3), successor.Event().Data)
	})
}

func TestAParkedStreamNoticesAtOnceThatItsClientHasGone(t *testing.T) {
	t.Parallel()
	type key struct{}
	s, _ := parking(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), key{}, "from the request")))
		})
	})
	var closed atomic.Value
	s.Options.Hooks = []backend.Hooks{{StreamClosed: func(ctx context.Context, _ backend.StreamInfo) { closed.Store(ctx.Value(key{})) }}}
	simulate(t, s, func(t *testing.T, c *cluster) {
		_, stream := c.a.client.GetFirst()
		synctest.Wait()
		stream.Cut()
		synctest.Wait()
		assert.Equal(t, "from the request", closed.Load())
	})
}

func TestShutdownWaitsForAParkedStreamButNotForEver(t *testing.T) {
	t.Parallel()
	s, _ := parking(nil)
	simulate(t, s, func(t *testing.T, c *cluster) {
		_, reading := c.a.client.GetFirst()
		stalled, _ := c.a.client.GetFirst()
		c.a.send(t, stalled, strings.Repeat("x", 1<<20))
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		done := make(chan error)
		go func() { done <- c.a.Shutdown(ctx) }()
		assert.Equal(t, closeBlock, reading.Text())
		require.ErrorIs(t, <-done, context.DeadlineExceeded)
		time.Sleep(time.Second)
		assert.Len(t, c.fired("StreamClosed"), 2)
	})
}

func TestAStreamIsParkedOverTLS(t *testing.T) {
	t.Parallel()
	s, running := parking(nil)
	c := start(t, s)
	server := httptest.NewTLSServer(c.a.server.Handler)
	defer server.Close()
	client := mcptest.NewClient(t, server.URL)
	client.HTTP = server.Client()

	session, stream := client.GetFirst()
	eventually(t, "the handler's return", func() bool { return running.Load() == 0 })
	c.a.send(t, session, "hello")
	require.NoError(t, c.a.Close(t.Context(), session.SessionID()))
	assert.Equal(t, messageBlock(session.SessionID(), 1, "hello")+closeBlock, stream.Text())
}

// flushOnlyWriter hides every optional method but Flush.
type flushOnlyWriter struct {
	http.ResponseWriter
	http.Flusher
}

// gzipWriter compresses, and lets a hijacker through as the usual middlewares do.
type gzipWriter struct {
	http.ResponseWriter
	gzip *gzip.Writer
}

func (w gzipWriter) Write(data []byte) (int, error) { return w.gzip.Write(data) }
func (w gzipWriter) Unwrap() http.ResponseWriter    { return w.ResponseWriter }

func (w gzipWriter) Flush() {
	_ = w.gzip.Flush()
	w.ResponseWriter.(http.Flusher).Flush()
}

func TestAStreamThatCannotBeParkedStaysInItsHandler(t *testing.T) {
	t.Parallel()
	for name, front := range map[string]func(http.Handler) http.Handler{
		"a writer that cannot hijack": wrapWriter(func(w http.ResponseWriter) http.ResponseWriter { return flushOnlyWriter{w, w.(http.Flusher)} }),
		"a writer that refuses to":    wrapWriter(func(w http.ResponseWriter) http.ResponseWriter { return explosiveWriter{w} }),
		"a compressed body": wrapWriter(func(w http.ResponseWriter) http.ResponseWriter {
			w.Header().Set("Content-Encoding", "gzip")
			return gzipWriter{w, gzip.NewWriter(w)}
		}),
		"a body without chunks": wrapWriter(func(w http.ResponseWriter) http.ResponseWriter {
			w.Header().Set("Transfer-Encoding", "identity")
			return w
		}),
		"a request with a deadline": func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithTimeout(r.Context(), time.Hour)
				defer cancel()
				next.ServeHTTP(w, r.WithContext(ctx))
			})
		},
		"HTTP/2": nil,
	} {
		t.Run(name, func(t *testing.T) {
			s, running := parking(front)
			var protocols http.Protocols
			protocols.SetHTTP1(front != nil)
			protocols.SetUnencryptedHTTP2(front == nil)
			s.Server = func(server *http.Server) { server.Protocols = &protocols }
			simulate(t, s, func(t *testing.T, c *cluster) {
				c.a.client.HTTP.Transport.(*http.Transport).Protocols = &protocols
				session, stream := c.a.client.GetFirst()
				staysQuiet(t, stream, time.Minute)
				c.a.send(t, session, "hello")
				assert.Equal(t, "hello", stream.Event().Data)
				assert.EqualValues(t, 1, running.Load())
			})
		})
	}
}

// panickingStore panics at each read and release once it is broken.
type panickingStore struct {
	*store.Memory
	broken *atomic.Bool
}

func (s panickingStore) Since(ctx context.Context, cursor store.Cursor) (store.Page, error) {
	if s.broken.Load() {
		panic("in Since")
	}
	return s.Memory.Since(ctx, cursor)
}

func (s panickingStore) Release(context.Context, store.Cursor) error { panic("in Release") }

func TestAStoreThatPanicsEndsAParkedStreamAndNothingElse(t *testing.T) {
	t.Parallel()
	s, _ := parking(nil)
	broken := &atomic.Bool{}
	s.Store = func() store.Store {
		memory, _ := store.NewMemory(store.MemoryOptions{}) // the defaults are valid
		return panickingStore{memory, broken}
	}
	simulate(t, s, func(t *testing.T, c *cluster) {
		session, stream := c.a.client.GetFirst()
		synctest.Wait()
		broken.Store(true)
		c.a.send(t, session, "hello")
		streamEnds(t, stream)
		require.NoError(t, c.a.Shutdown(t.Context()))
		assert.Contains(t, c.logs(), "in Since")
		assert.Contains(t, c.logs(), "in Release")
	})
}
