package redisstore_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

// What testdata/version1.txt holds.
const (
	streamableID = "session_mcp_1798179918845_84bbbea6945dfea81ee520ac1ec46bc3"
	getFirstID   = "session_mcp_1798179918858_2c42d27c3a63cf1b7e288560843fc52b"
	finishedCall = "ff12adcefb08ec3c"
	lapsedCall   = "ead477de4a589601"
)

var word = regexp.MustCompile(`'[^']*'|\S+`)

func (s *scene) loadVersion1() {
	s.t.Helper()
	text, err := os.ReadFile("testdata/version1.txt")
	require.NoError(s.t, err)
	for line := range strings.Lines(string(text)) {
		var args []any // as go-redis takes them
		for _, arg := range word.FindAllString(line, -1) {
			args = append(args, strings.Trim(arg, "'"))
		}
		if len(args) > 0 && args[0] != "#" {
			require.NoError(s.t, s.admin.Do(s.t.Context(), args...).Err(), line)
		}
	}
}

// serveVersion1 returns an anonymous client, and one that is in the Streamable session as its owner.
func serveVersion1(t *testing.T) (s *scene, anonymous, ada *mcptest.Client) {
	s = newScene(t)
	s.loadVersion1()
	server := httptest.NewServer(newStack(t, open(t, s.admin, patient)))
	t.Cleanup(server.Close)
	anonymous = mcptest.NewClient(t, server.URL)
	return s, anonymous, anonymous.With("User", "ada", "Mcp-Session-Id", streamableID, "Mcp-Protocol-Version", revision)
}

func TestAVersion1CallWithALapsedLeaseEndsWithAnError(t *testing.T) {
	_, _, ada := serveVersion1(t)
	stream := ada.Resume(streamableID + "~" + lapsedCall + "_1")
	assert.JSONEq(t, `{"progress":1}`, string(stream.Message().Params))
	t.Parallel() // only now, so that other tests run while the handler waits for the dead replica

	reply := stream.Reply()
	assert.Equal(t, `"cut"`, string(reply.ID))
	require.NotNil(t, reply.Error)
	assert.Contains(t, reply.Error.Message, "has stopped")
}

func TestTheStoreOpensVersion1(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	in := subscribe(t, open(t, s.admin, patient))
	s.loadVersion1()
	ctx := t.Context()

	session, err := s.Touch(ctx, streamableID, fmt.Sprintf("%x", sha256.Sum256([]byte("ada"))))
	require.NoError(t, err)
	assert.Equal(t, 2*time.Hour, session.TTL)
	assert.EqualValues(t, 6, session.Version)
	assert.Contains(t, string(session.Data), `"cancelled":[{"id":"6f5eba2319bd","version":6,`)

	hold, err := s.Claim(ctx, store.StreamID{Session: streamableID}, store.Claim{})
	require.NoError(t, err)
	assert.Equal(t, store.Hold{Cursor: store.Cursor{Stream: hold.Cursor.Stream, Epoch: 2, Seq: 2}, Last: 3}, hold)

	finished := s.page(store.StreamID{Session: streamableID, Name: finishedCall})
	assert.True(t, finished.Finished)
	require.Len(t, finished.Events, 4)
	assert.Equal(t, store.Event{Seq: 4, Data: []byte(`{"jsonrpc":"2.0","id":3,"result":{}}`)}, finished.Events[3])

	lapsed := store.StreamID{Session: streamableID, Name: lapsedCall}
	lease := store.Lease{ID: "a32b3a477bc38159", TTL: 6 * time.Second, Note: []byte(`"cut"`)}
	assert.Equal(t, []store.Lease{lease}, s.page(lapsed).Lapsed)
	s.append(lapsed, store.Batch{Lease: lease.ID, Serial: 1, Events: events("a repeat")})
	assert.Len(t, s.read(lapsed), 2)

	for _, message := range []string{"stream " + streamableID + " " + lapsedCall, "session " + getFirstID, "of a later release", "published"} {
		require.NoError(t, s.admin.Publish(ctx, "mcpsse:signals", message).Err())
	}
	// A subscriber's first read may find the published messages before it hears of them.
	var signals []store.Signal
	for range 4 {
		signals = append(signals, in.next(0))
	}
	assert.ElementsMatch(t, []store.Signal{
		{Kind: store.StreamChanged, Stream: lapsed},
		{Kind: store.SessionChanged, Stream: store.StreamID{Session: getFirstID}},
		{Kind: store.Published, Data: []byte(`92ff25cfc6941c31 {"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":"file:///notes.txt"}}`)},
		{Kind: store.Published, Data: []byte(`92ff25cfc6941c31 {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)},
	}, signals)

	assert.ErrorIs(t, s.Create(ctx, newSession(time.Hour), 2), store.ErrFull)
	for _, id := range []string{streamableID, getFirstID} {
		require.NoError(t, errorOf(s.Delete(ctx, id)))
	}
	s.requireGone("session_")
}

func TestAHandlerServesAVersion1StreamableSession(t *testing.T) {
	t.Parallel()
	s, _, ada := serveVersion1(t)
	assert.Equal(t, http.StatusNotFound, ada.With("User", "bob").Get().StatusCode)

	// Request 7 was cancelled, which does not hold against a later one with that id.
	assert.JSONEq(t, `{
		"Version": 6, "Revision": "2025-11-25", "Initialized": true, "LogLevel": "warning", "Subscriptions": ["file:///notes.txt"],
		"InitializeParams": {"protocolVersion":"2025-11-25","capabilities":{"elicitation":{},"roots":{}},"clientInfo":{"name":"mcptest","version":"1"}}
	}`, string(ada.Post(mcptest.Request("7", "state", "{}")).Reply().Result))

	call := ada.Resume(streamableID + "~" + finishedCall + "_2")
	assert.JSONEq(t, `{"progress":2}`, string(call.Message().Params))
	assert.Equal(t, "3", string(call.Reply().ID))
	assert.Equal(t, streamableID+"~"+finishedCall+"_4", call.LastID)
	assert.Equal(t, http.StatusNoContent, ada.Resume(call.LastID).StatusCode)

	assert.Equal(t, listChanged, ada.Get().Message().Method, "the first that was not delivered")
	listening := ada.Resume(streamableID + "_1")
	assert.Equal(t, "notifications/resources/updated", listening.Message().Method)
	assert.Equal(t, listChanged, listening.Message().Method)
	assert.Equal(t, streamableID+"_3", listening.LastID)

	rewritten, err := s.Load(t.Context(), streamableID)
	require.NoError(t, err)
	assert.EqualValues(t, 7, rewritten.Version, "the listener has changed")
	assert.Contains(t, string(rewritten.Data), `"cancelled":[{"id":"6f5eba2319bd","version":6,"at":1798179918}]`)
}

func TestAHandlerServesAVersion1GetFirstSession(t *testing.T) {
	t.Parallel()
	_, client, _ := serveVersion1(t)
	stream := client.Resume(getFirstID + "_0")
	assert.Equal(t, "0", string(stream.Reply().ID))
	assert.Equal(t, listChanged, stream.Message().Method)

	require.Equal(t, http.StatusAccepted, client.At(client.URL+"?sessionId="+getFirstID).Post(mcptest.Request("1", "state", "{}")).StatusCode)
	assert.Contains(t, string(stream.Reply().Result), `"Revision":"2024-11-05"`)
	assert.Equal(t, getFirstID+"_3", stream.LastID)
}

func assertFormatError(t *testing.T, err error, name string) {
	t.Helper()
	assert.ErrorIs(t, err, redisstore.ErrFormat, name)
	assert.ErrorContains(t, err, `found version "2", and this release reads version 1`, name)
}

func TestAnUnknownSharedVersionIsRefusedAndLeftUntouched(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.loadVersion1()
	require.NoError(t, s.admin.Set(t.Context(), "mcpsse:{shared}", "2", time.Hour).Err())
	before := s.snapshot("*")

	assertFormatError(t, errorOf(redisstore.New(t.Context(), s.admin, patient)), "New")
	for name, operation := range onAll(s) {
		assertFormatError(t, operation(t.Context()), name)
	}
	assert.Equal(t, before, s.snapshot("*"))
}

func TestASessionOfAnUnknownVersionIsRefusedAndLeftUntouched(t *testing.T) {
	t.Parallel()
	s, _, ada := serveVersion1(t)
	ctx, keys := t.Context(), "*"+streamableID+"*"
	require.NoError(t, s.admin.HSet(ctx, "mcpsse:{"+streamableID+"}", "v", "2", "expires", "0").Err())
	before := s.snapshot(keys)

	for name, operation := range onSession(s, streamableID) {
		assertFormatError(t, operation(ctx), name)
	}
	assert.Equal(t, http.StatusServiceUnavailable, ada.Post(mcptest.Request("1", "ping", "{}")).StatusCode)
	assert.Equal(t, http.StatusServiceUnavailable, ada.Do(http.MethodDelete, "").StatusCode)

	// It holds up neither a broadcast nor the sweep.
	require.NoError(t, s.AppendAll(ctx, []byte("news"), everyone))
	assert.Contains(t, s.read(store.StreamID{Session: getFirstID}), "news")
	const index = "mcpsse:{shared}:sessions"
	require.NoError(t, s.admin.ZAdd(ctx, index, redis.Z{Member: streamableID}).Err())
	require.NoError(t, errorOf(s.DeleteExpired(ctx)))
	assert.Positive(t, s.admin.ZScore(ctx, index, streamableID).Val())
	assert.Equal(t, before, s.snapshot(keys))
}

func TestARecordOfAnUnknownVersionIsRefusedAndLeftUntouched(t *testing.T) {
	t.Parallel()
	s, _, ada := serveVersion1(t)
	ctx, key := t.Context(), "mcpsse:{"+streamableID+"}"
	require.NoError(t, s.admin.HSet(ctx, key, "data", `{"v":2,"listener":["a","b"]}`).Err())
	fields := func() map[string]string {
		all := s.admin.HGetAll(ctx, key).Val()
		delete(all, "expires") // a request is a use before its record is read
		delete(all, "server")
		return all
	}
	before, streams := fields(), s.snapshot(key+":*")

	assert.Equal(t, http.StatusServiceUnavailable, ada.Post(mcptest.Request("1", "logging/setLevel", `{"level":"debug"}`)).StatusCode)
	assert.Contains(t, ada.Resume(streamableID+"_1").Text(), "unavailable")
	assert.ErrorContains(t, newStack(t, s).Send(ctx, streamableID, nil), "format version 2, and this release reads version 1")
	assert.Equal(t, http.StatusServiceUnavailable, ada.Do(http.MethodDelete, "").StatusCode)
	assert.ErrorContains(t, newStack(t, s).Terminate(ctx, streamableID), "format version 2")
	assert.Equal(t, before, fields())
	assert.Equal(t, streams, s.snapshot(key+":*"))
}

func TestADamagedSessionIsAnErrorAndNotAMissingOne(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.loadVersion1()
	require.NoError(t, s.admin.HDel(t.Context(), "mcpsse:{"+getFirstID+"}", "data").Err())
	assert.ErrorContains(t, errorOf(s.Load(t.Context(), getFirstID)), "damaged")
}
