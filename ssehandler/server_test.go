package ssehandler_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// overEachProtocol simulates a test over HTTP/1.1 and over HTTP/2, on servers with short timeouts.
func overEachProtocol(t *testing.T, test func(t *testing.T, c *cluster)) {
	t.Helper()
	for name, allow := range map[string]func(*http.Protocols, bool){
		"HTTP1": (*http.Protocols).SetHTTP1, "HTTP2": (*http.Protocols).SetUnencryptedHTTP2,
	} {
		var protocols http.Protocols
		allow(&protocols, true)
		configure := func(s *http.Server) {
			s.Protocols, s.ReadTimeout, s.WriteTimeout, s.IdleTimeout = &protocols, 2*time.Second, 2*time.Second, time.Hour
		}
		t.Run(name, func(t *testing.T) {
			simulate(t, setup{Server: configure}, func(t *testing.T, c *cluster) {
				transport := c.a.client.HTTP.Transport.(*http.Transport)
				transport.Protocols, transport.HTTP2 = &protocols, &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}
				test(t, c)
			})
		})
	}
}

func TestStreamsOutliveTheServersTimeouts(t *testing.T) {
	t.Parallel()
	overEachProtocol(t, func(t *testing.T, c *cluster) {
		for _, open := range silentStreams {
			stream := open(c.a.client)
			assert.Equal(t, stream.ProtoMajor == 1, stream.Header.Get("Connection") != "" || stream.Close)
			staysQuiet(t, stream, 2*time.Minute)
			stream.Cut()
		}
		session, stream := c.a.client.GetFirst()
		time.Sleep(3 * time.Second)
		c.a.send(t, session, "late")
		require.NoError(t, c.a.Close(t.Context(), session.SessionID()))
		assert.Equal(t, messageBlock(session.SessionID(), 1, "late")+closeBlock, stream.Text())
	})
}

func TestAResponseThatBeginsLateOutlivesTheServersTimeouts(t *testing.T) {
	t.Parallel()
	overEachProtocol(t, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPlain)
		assert.Nil(t, session.Post(rpc("sleep", `{"ms":3000}`)).Reply().Error)
		assert.Nil(t, session.With("Accept", "application/json").Post(rpc("sleep", `{"ms":3000}`)).Reply().Error)
		assert.Nil(t, c.a.client.Stateless("1", "sleep", `{"ms":3000}`).Reply().Error)
		assert.Nil(t, c.a.client.Stateless("1", "count", `{"n":2,"ms":3000}`).Reply().Error)
	})
}

func TestAStalledStreamIsDroppedAloneOverEitherProtocol(t *testing.T) {
	t.Parallel()
	overEachProtocol(t, func(t *testing.T, c *cluster) {
		stalled, _ := c.a.client.GetFirst()
		_, other := c.a.client.GetFirst()
		c.a.send(t, stalled, string(bulky(256<<10)))
		staysQuiet(t, other, 30*time.Second)
		synctest.Wait()
		closed := c.fired("StreamClosed")
		require.Len(t, closed, 1)
		assert.Equal(t, stalled.SessionID(), closed[0].stream.SessionID)
		staysQuiet(t, other, 30*time.Second)
	})
}

// opaqueWriter hides all that the server's writer can do besides writing.
type opaqueWriter struct{ http.ResponseWriter }

type unwrappingWriter struct{ http.ResponseWriter }

func (w unwrappingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// forwardingWriter passes a flush on, whether or not what it wraps can flush.
type forwardingWriter struct{ http.ResponseWriter }

func (w forwardingWriter) FlushError() error {
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func TestStreamsWorkBehindWritersThatOnlyUnwrapOrOnlyFlush(t *testing.T) {
	t.Parallel()
	for _, wrap := range []func(http.ResponseWriter) http.ResponseWriter{
		func(w http.ResponseWriter) http.ResponseWriter { return unwrappingWriter{unwrappingWriter{w}} },
		func(w http.ResponseWriter) http.ResponseWriter { return forwardingWriter{w} },
	} {
		c := start(t, setup{Front: wrapWriter(wrap)})
		for name, open := range silentStreams {
			assert.Equal(t, http.StatusOK, open(c.a.client).StatusCode, name)
		}
	}
}

func TestAWriterThatCannotFlushGetsAClearError(t *testing.T) {
	t.Parallel()
	front := wrapWriter(func(w http.ResponseWriter) http.ResponseWriter { return unwrappingWriter{opaqueWriter{w}} })
	simulate(t, setup{Front: front}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPlain)
		for status, refused := range map[int]*mcptest.Response{
			http.StatusMethodNotAllowed:    c.a.client.Get(),
			http.StatusInternalServerError: c.a.client.Stateless("1", "subscriptions/listen", "{}"),
		} {
			assert.Equal(t, status, refused.StatusCode)
			assert.Contains(t, refused.Reply().Error.Message, "opaqueWriter cannot flush")
		}
		assert.Regexp(t, "level=WARN.*opaqueWriter cannot flush", c.logs())
		assert.Nil(t, session.Post(rpc("ping", "")).Reply().Error, "plain JSON needs no flush")
	})
}

func TestAWriterThatOnlySeemsToFlushIsLogged(t *testing.T) {
	t.Parallel()
	c := start(t, setup{Front: wrapWriter(func(w http.ResponseWriter) http.ResponseWriter { return forwardingWriter{opaqueWriter{w}} })})
	c.a.client.Get().Text()
	assert.Regexp(t, "level=ERROR.*cannot flush", c.logs())
}
