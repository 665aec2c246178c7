package ssehandler_test

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
)

// Blocks as they are on the wire, with the default retry hint.
const (
	openBlock      = ": open\n\n"
	keepAliveBlock = ":\n\n"
	retryBlock     = "retry: 5000\n\n"
	closeBlock     = "event: close\ndata: {\"status\":\"closed\"}\nretry: 5000\n\n"
)

func messageBlock(stream string, seq int, data string) string {
	return fmt.Sprintf("id: %s_%d\nevent: message\ndata: %s\n\n", stream, seq, data)
}

func primingBlock(stream string, seq int) string {
	return fmt.Sprintf("id: %s_%d\ndata: \n\n", stream, seq)
}

// streamOf returns an event id without its number.
func streamOf(t *testing.T, eventID string) string {
	t.Helper()
	_, err := store.ParseEventID(eventID)
	require.NoError(t, err)
	return eventID[:strings.LastIndexByte(eventID, '_')]
}

// numbered returns a notification that any session may be sent.
func numbered(n int) string { return mcptest.Notification("note", fmt.Sprintf(`{"n":%d}`, n)) }

func progressed(n int) string {
	return mcptest.Notification("notifications/progress", fmt.Sprintf(`{"progress":%d}`, n))
}

func progressIn(t *testing.T, message mcptest.Message) int {
	t.Helper()
	var params struct{ Progress int }
	require.NoError(t, json.Unmarshal(message.Params, &params))
	return params.Progress
}

// releasedResponse answers rpc("hold", ...).
const releasedResponse = `{"jsonrpc":"2.0","id":1,"result":{"released":true}}`

func (r *replica) send(t *testing.T, session *mcptest.Client, texts ...string) {
	t.Helper()
	for _, text := range texts {
		require.NoError(t, r.Send(t.Context(), session.SessionID(), []byte(text)))
	}
}

// listenTo opens the listening stream of a session, and reads past its first block.
func listenTo(session *mcptest.Client) *mcptest.Response {
	session.T.Helper()
	stream := session.Get()
	stream.Block()
	return stream
}

// pastKeepAlives returns the next block that is no keep-alive, and how long it
// took. Where time is simulated, that may be hours.
func pastKeepAlives(t *testing.T, stream *mcptest.Response) (mcptest.Block, time.Duration) {
	t.Helper()
	stream.Patience = time.Hour
	for began := time.Now(); time.Since(began) < 3*time.Hour; {
		if block := stream.Block(); block.Raw != keepAliveBlock {
			return block, time.Since(began)
		}
	}
	require.FailNow(t, "only keep-alives came")
	panic("unreachable")
}

// staysQuiet reads for at least d, and wants nothing but keep-alives.
func staysQuiet(t *testing.T, stream *mcptest.Response, d time.Duration) {
	t.Helper()
	stream.Patience = time.Hour
	for began := time.Now(); time.Since(began) < d; {
		require.Equal(t, keepAliveBlock, stream.Block().Raw, "after %v", time.Since(began))
	}
}

// streamEnds wants the clean end of the stream next.
func streamEnds(t *testing.T, stream *mcptest.Response) {
	t.Helper()
	block, err := stream.Next()
	require.Equal(t, io.EOF, err, "read %q", block.Raw)
}
