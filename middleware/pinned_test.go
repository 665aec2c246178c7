package middleware_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
)

// counter is a backend with state in memory. It answers with its count and the client's address.
type counter struct{ count atomic.Int32 }

func (*counter) PinsSessions() bool { return true }

func (c *counter) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	switch req.Method {
	case "count":
		return fmt.Appendf(nil, `{"count":%d,"from":%q,"hop":%q}`, c.count.Add(1), req.HTTP.RemoteAddr, req.HTTP.Header.Get("Mcpsse-Hop")), nil
	case "ask":
		return req.Call(ctx, "roots/list", nil)
	}
	return nil, nil
}

// pinnedReplica is a stack whose plugin counts the requests and the refusals that it sees.
type pinnedReplica struct {
	*httptest.Server
	stack         *middleware.Stack
	seen, refused atomic.Int32
}

func startPinned(t *testing.T, shared store.Store, advertise func(own string) string) *pinnedReplica {
	r := &pinnedReplica{Server: httptest.NewUnstartedServer(nil)}
	var err error
	r.stack, err = middleware.New(&counter{}, middleware.Options{
		Auth: asUser, Logger: slog.New(slog.DiscardHandler),
		Core: ssehandler.Options{Store: shared, Advertise: advertise("http://" + r.Listener.Addr().String())},
	}, middleware.Use(middleware.Plugin{
		Name:  "count",
		Hooks: backend.Hooks{Refused: func(context.Context, backend.RefusalInfo) { r.refused.Add(1) }},
		Middleware: func(next http.Handler) http.Handler {
			return closeTool(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				r.seen.Add(1)
				next.ServeHTTP(w, req)
			}))
		},
	}))
	require.NoError(t, err)
	r.Config.Handler = r.stack
	r.Start()
	t.Cleanup(func() {
		assert.NoError(t, r.stack.Shutdown(context.Background()))
		r.Close()
	})
	return r
}

func ownAddress(own string) string { return own }

func twoPinned(t *testing.T, advertise func(string) string) (home, other *pinnedReplica, ann *mcptest.Client) {
	t.Parallel()
	shared, err := store.NewMemory(store.MemoryOptions{})
	require.NoError(t, err)
	home, other = startPinned(t, shared, advertise), startPinned(t, shared, ownAddress)
	return home, other, mcptest.NewClient(t, home.URL).With("Authorization", "ann", "Origin", "http://localhost:3000")
}

var countCall = mcptest.Request("1", "count", "{}")

func TestAPinnedSessionIsServedByItsHomeWhicheverReplicaIsAsked(t *testing.T) {
	home, other, ann := twoPinned(t, ownAddress)
	in := ann.Session("2025-11-25").With("Mcpsse-Hop", "forged 192.0.2.1:1")
	for i, url := range []string{home.URL, other.URL, home.URL, other.URL} {
		r := in.At(url).Post(countCall)
		assert.Len(t, r.Header.Values("Access-Control-Allow-Origin"), 1)
		result := membersOf(r.Reply().Result)
		assert.Equal(t, strconv.Itoa(i+1), string(result["count"]))
		assert.Equal(t, `""`, string(result["hop"]))
		assert.Contains(t, string(result["from"]), "127.0.0.1")
	}

	away := in.At(other.URL)
	call := away.Post(mcptest.Request("1", "ask", "{}"))
	question := call.Message()
	call.Cut()
	away.Post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"roots":[]}}`, question.ID))
	assert.JSONEq(t, `{"roots":[]}`, string(away.Resume(call.LastID).Reply().Result))

	assert.Equal(t, http.StatusTooManyRequests, away.Post(toolCall("closed")).StatusCode)
	require.Eventually(t, func() bool { return home.refused.Load() == 1 }, mcptest.Patience, time.Millisecond)
	assert.Zero(t, other.seen.Load()+other.refused.Load(), "only the home's plugins see a request")
	assert.Equal(t, http.StatusNotFound, away.With("Authorization", "bob").Post(countCall).StatusCode)
	assert.Equal(t, http.StatusBadRequest, away.Resume(in.SessionID()+"~home_0").StatusCode)
}

func TestAnHTTPSSESessionIsPinnedTooAndEndsWithItsHome(t *testing.T) {
	home, other, ann := twoPinned(t, ownAddress)
	in, stream := ann.GetFirst()
	assert.Equal(t, http.StatusAccepted, in.At(other.URL).Post(countCall).StatusCode)
	assert.Contains(t, string(stream.Reply().Result), `"count":1`)

	forwarded := in.At(other.URL).Resume(stream.LastID)
	forwarded.Block()
	other.stack.Drain()
	_, err := forwarded.Next()
	require.Error(t, err, "a replica that drains lets go of the listeners that it forwards")
	assert.Contains(t, in.At(other.URL).Resume(stream.LastID).Text(), "retry:")

	require.NoError(t, home.stack.Shutdown(t.Context()))
	assert.Equal(t, http.StatusNotFound, in.At(other.URL).Post(countCall).StatusCode)
}

func TestAHomeWithoutAnAddressIsNamedAsTheCause(t *testing.T) {
	_, other, ann := twoPinned(t, func(string) string { return "" })
	r := ann.Session("2025-11-25").At(other.URL).Post(countCall)
	assert.Equal(t, http.StatusServiceUnavailable, r.StatusCode)
	assert.Contains(t, r.Text(), "Advertise")
}

func TestARequestIsForwardedAtMostOnce(t *testing.T) {
	t.Parallel()
	shared, err := store.NewMemory(store.MemoryOptions{})
	require.NoError(t, err)
	other := startPinned(t, shared, ownAddress)
	home := startPinned(t, shared, func(string) string { return other.URL })
	r := mcptest.NewClient(t, home.URL).With("Authorization", "ann").Session("2025-11-25").At(other.URL).Post(countCall)
	assert.Equal(t, http.StatusServiceUnavailable, r.StatusCode)
	assert.Contains(t, r.Text(), "not the one at its address")
}
