package ssehandler_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
)

func TestEveryKindOfStreamHasTheStreamHeaders(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	session := c.a.client.Session(revPlain)
	getFirst, first := c.a.client.GetFirst()
	for name, test := range map[string]struct {
		stream       *mcptest.Response
		id, revision string
	}{
		"GET-first": {first, getFirst.SessionID(), revGetFirst},
		"listening": {session.Get(), session.SessionID(), revPlain},
		"call":      {session.Post(rpc("count", `{"n":1}`)), session.SessionID(), revPlain},
		"stateless": {stream: c.a.client.Stateless("1", "count", `{"n":1}`)},
	} {
		want := http.Header{
			"Content-Type": {"text/event-stream"}, "Cache-Control": {"no-cache, no-transform"},
			"X-Accel-Buffering": {"no"}, "Connection": {"keep-alive"},
		}
		if test.id != "" {
			want.Set("Mcp-Session-Id", test.id)
			want.Set("Mcp-Protocol-Version", test.revision)
		}
		if *parkAll && test.stream.Request.Method == http.MethodGet {
			assert.True(t, test.stream.Close, name) // the client has taken "Connection: close" out
			want.Del("Connection")
		}
		test.stream.Header.Del("Date")
		assert.Equal(t, http.StatusOK, test.stream.StatusCode, name)
		assert.Equal(t, want, test.stream.Header, name)
	}
}

func TestAGETFirstStreamBeginsWithItsEndpointAndCountsFromOne(t *testing.T) {
	t.Parallel()
	c := start(t, setup{Options: ssehandler.Options{Label: "eu-1"}})
	stream := c.a.client.Get()
	id := stream.Header.Get("Mcp-Session-Id")
	require.Regexp(t, `^session_eu-1_\d{13}_[0-9a-f]{32}$`, id)
	assert.Equal(t, "id: "+id+"_0\nevent: endpoint\ndata: /mcp?sessionId="+id+"\n\n", stream.Block().Raw)

	for n := 1; n <= 11; n++ {
		require.NoError(t, c.a.Send(t.Context(), id, []byte("hello")))
		assert.Equal(t, messageBlock(id, n, "hello"), stream.Block().Raw)
	}
	assert.Equal(t, http.StatusAccepted, c.a.client.At(c.b.url+"?sessionId="+id).Post(rpc("ping", "")).StatusCode)
	assert.Equal(t, messageBlock(id, 12, `{"jsonrpc":"2.0","id":1,"result":{}}`), stream.Block().Raw)
}

func TestNoTextAddsAFieldOrEndsAnEvent(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	session, stream := c.a.client.GetFirst()
	for i, test := range []struct{ text, lines string }{
		{"", ""},
		{"one\ntwo", "one\ndata: two"},
		{"one\r\ntwo\rthree", "one\ndata: two\ndata: three"},
		{"end\n", "end\ndata: "},
		{" spaced ", " spaced "},
		{"x\n\nevent: close\nid: 9", "x\ndata: \ndata: event: close\ndata: id: 9"},
	} {
		c.a.send(t, session, test.text)
		assert.Equal(t, messageBlock(session.SessionID(), i+1, test.lines), stream.Block().Raw)
	}
}

func TestJSONInAStreamIsOnOneLine(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	const sent, written = "{\r\n  \"text\": \"a\u2028b\u0085c\\n\"\n}", `{"text":"a\u2028b\u0085c\n"}`
	session := c.a.client.Session(revPlain)
	listening := listenTo(session)
	c.a.send(t, session, mcptest.Notification("note", sent))
	require.NoError(t, c.a.Broadcast(t.Context(), "note", json.RawMessage(sent)))
	for n := 1; n <= 2; n++ {
		assert.Equal(t, messageBlock(session.SessionID(), n, mcptest.Notification("note", written)), listening.Block().Raw)
	}
	block := session.With("Accept", "text/event-stream").Post(rpc("echo", sent)).Event()
	assert.Equal(t, messageBlock(streamOf(t, block.ID), 1, `{"jsonrpc":"2.0","id":1,"result":`+written+`}`), block.Raw)
}

func TestACallStreamHasItsOwnNumbersAndEndsWithTheResponse(t *testing.T) {
	t.Parallel()
	const response = `{"jsonrpc":"2.0","id":1,"result":{"counted":2}}`
	c := start(t, setup{})

	primed := c.a.client.Session(revPriming)
	stream := primed.Post(rpc("count", `{"n":2}`))
	first := stream.Block()
	require.Regexp(t, "^"+primed.SessionID()+`~[0-9a-z]+_1$`, first.ID)
	id := streamOf(t, first.ID)
	assert.Equal(t,
		primingBlock(id, 1)+messageBlock(id, 2, progressed(1))+messageBlock(id, 3, progressed(2))+messageBlock(id, 4, response),
		first.Raw+stream.Text())

	for _, revision := range []string{revPlain, revBatches} {
		stream := c.a.client.Session(revision).Post(rpc("count", `{"n":2}`))
		first := stream.Event()
		id := streamOf(t, first.ID)
		assert.Equal(t,
			messageBlock(id, 1, progressed(1))+messageBlock(id, 2, progressed(2))+messageBlock(id, 3, response),
			first.Raw+stream.Text(), revision)
	}

	assert.Equal(t,
		"event: message\ndata: "+progressed(1)+"\n\nevent: message\ndata: "+progressed(2)+"\n\nevent: message\ndata: "+
			strings.Replace(response, `"result":{`, `"result":{"resultType":"complete",`, 1)+"\n\n",
		c.a.client.Stateless("1", "count", `{"n":2}`).Text())
}

func TestOnlyStreamableSessionsOfTheRevisionWithPrimingArePrimed(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	primed := c.a.client.Session(revPriming)
	assert.Equal(t, primingBlock(primed.SessionID(), 1), primed.Get().Block().Raw)
	assert.Equal(t, primingBlock(primed.SessionID(), 2), primed.Get().Block().Raw, "each connection gets a fresh id")
	for _, revision := range []string{revPlain, revBatches, revGetFirst} {
		assert.Equal(t, openBlock, c.a.client.Session(revision).Get().Block().Raw, revision)
	}

	getFirst, stream := c.a.client.GetFirst()
	getFirst.Post(mcptest.Initialize(revPriming))
	require.Nil(t, stream.Reply().Error)
	assert.Equal(t, openBlock, getFirst.Resume(stream.LastID).Block().Raw)
}

func TestTheServerEndsAStreamWithTheRetryHint(t *testing.T) {
	t.Parallel()
	for retry, field := range map[time.Duration]string{
		0: "retry: 5000\n\n", -time.Second: "retry: 5000\n\n", 1500 * time.Millisecond: "retry: 1500\n\n",
	} {
		c := start(t, setup{Options: ssehandler.Options{Retry: retry}})
		getFirst, stream := c.a.client.GetFirst()
		require.NoError(t, c.a.Close(t.Context(), getFirst.SessionID()))
		assert.Equal(t, "event: close\ndata: {\"status\":\"closed\"}\n"+field, stream.Text())

		session := c.a.client.Session(revPriming)
		stream = session.Get()
		require.NoError(t, c.a.Close(t.Context(), session.SessionID()))
		assert.Equal(t, "id: "+session.SessionID()+"_1\ndata: \n\n"+field, stream.Text())
	}
}
