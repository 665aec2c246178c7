package ssehandler_test

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// explosiveWriter panics at a certain text, as a faulty middleware might.
type explosiveWriter struct{ http.ResponseWriter }

func (w explosiveWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w explosiveWriter) Write(data []byte) (int, error) {
	if bytes.Contains(data, []byte("explode")) {
		panic("the writer exploded")
	}
	return w.ResponseWriter.Write(data)
}

// Hijack fails, so that no write passes the writer by.
func (explosiveWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return nil, nil, http.ErrNotSupported
}

func wrapWriter(wrap func(http.ResponseWriter) http.ResponseWriter) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(wrap(w), r) })
	}
}

func TestManyStreamsHaveNoCrossTalkAndOutliveThoseThatBreak(t *testing.T) {
	t.Parallel()
	const clients, events = 60, 20
	c := start(t, setup{Front: wrapWriter(func(w http.ResponseWriter) http.ResponseWriter { return explosiveWriter{w} })})
	replicas, streams := []*replica{c.a, c.b}, map[string]*mcptest.Response{}
	var senders sync.WaitGroup
	defer senders.Wait()
	for i := range clients {
		session, stream := replicas[i%2].client.GetFirst()
		id := session.SessionID()
		require.NotContains(t, streams, id)
		switch i % 10 {
		case 0:
			stream.Cut()
		case 1:
			c.a.send(t, session, "explode")
		case 2:
			session.Post(rpc("panic", ""))
		default:
			streams[id] = stream
		}
		senders.Go(func() {
			for n := 1; n <= events; n++ {
				assert.NoError(t, replicas[n%2].Send(t.Context(), id, fmt.Appendf(nil, "%d for %s", n, id)))
			}
		})
	}
	for id, stream := range streams {
		for n := 1; n <= events; n++ {
			require.Equal(t, messageBlock(id, n, fmt.Sprintf("%d for %s", n, id)), stream.Block().Raw)
		}
	}
	assert.Len(t, c.awaitFired(t, "StreamClosed", 12), 12, "those that were cut or exploded")
}

func TestConcurrentCallsOfOneSessionEachHaveTheirOwnStream(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	session := c.a.client.Session(revPriming)
	listening := listenTo(session)
	var streams []*mcptest.Response
	for i := range 20 {
		streams = append(streams, session.At([]string{c.a.url, c.b.url}[i%2]).Post(rpc("count", fmt.Sprintf(`{"n":%d,"ms":1}`, i+1))))
	}
	for i, stream := range streams {
		id := streamOf(t, stream.Block().ID)
		for n := 1; n <= i+1; n++ {
			require.Equal(t, messageBlock(id, n+1, progressed(n)), stream.Block().Raw)
		}
		assert.JSONEq(t, fmt.Sprintf(`{"counted":%d}`, i+1), string(stream.Message().Result))
		streamEnds(t, stream)
	}
	c.a.send(t, session, numbered(1))
	assert.Equal(t, messageBlock(session.SessionID(), 2, numbered(1)), listening.Block().Raw)
}
