package ssehandler_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store"
)

func TestNewNamesTheBadOption(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name    string
		options ssehandler.Options
	}{
		{"KeepAlive", ssehandler.Options{KeepAlive: -1}},
		{"IdleTimeout", ssehandler.Options{IdleTimeout: -1}},
		{"WriteTimeout", ssehandler.Options{WriteTimeout: -1}},
		{"SessionTTL", ssehandler.Options{SessionTTL: -1}},
		{"UninitializedTTL", ssehandler.Options{UninitializedTTL: -1}},
		{"MaxSessions", ssehandler.Options{MaxSessions: -1}},
		{"MaxSessionCalls", ssehandler.Options{MaxSessionCalls: -1}},
		{"MaxStatelessCalls", ssehandler.Options{MaxStatelessCalls: -1}},
		{"MaxRecordBytes", ssehandler.Options{MaxRecordBytes: -1}},
		{"MaxBodyBytes", ssehandler.Options{MaxBodyBytes: -1}},
		{"BodyTimeout", ssehandler.Options{BodyTimeout: -1}},
		{"MaxDepth", ssehandler.Options{MaxDepth: -1}},
		{"MaxDepth", ssehandler.Options{MaxDepth: 1 << 20}},
		{"MaxBatch", ssehandler.Options{MaxBatch: -1}},
		{"Label", ssehandler.Options{Label: "has_underscore"}},
		{"Label", ssehandler.Options{Label: strings.Repeat("a", 65)}},
		{"Endpoint", ssehandler.Options{Endpoint: "mcp"}},
		{"Endpoint", ssehandler.Options{Endpoint: "/mcp#part"}},
		{"Endpoint", ssehandler.Options{Endpoint: "/mcp\nevent: other"}},
		{"Wrap", ssehandler.Options{Wrap: func(backend.Handler) backend.Handler { return nil }}},
		{"Store", ssehandler.Options{Store: unsubscribable{}}},
	} {
		h, err := ssehandler.New(newScript(), test.options)
		assert.Nil(t, h)
		assert.ErrorContains(t, err, "ssehandler: option "+test.name)
	}
}

type unsubscribable struct{ store.Store }

func (unsubscribable) Subscribe(context.Context, func(store.Signal)) (func(), error) {
	return nil, errOutage
}

func TestNewReportsAllBadOptionsAtOnce(t *testing.T) {
	t.Parallel()
	_, err := ssehandler.New(newScript(), ssehandler.Options{MaxBatch: -1, Label: "?"})
	assert.ErrorContains(t, err, "MaxBatch")
	assert.ErrorContains(t, err, "Label")
}

func TestNewRefusesABadBackend(t *testing.T) {
	t.Parallel()
	_, err := ssehandler.New(nil, ssehandler.Options{})
	assert.ErrorContains(t, err, "the backend is nil")
	_, err = ssehandler.New(speaking{newScript(), []string{"1999-01-01"}}, ssehandler.Options{})
	assert.ErrorContains(t, err, `Revisions: revision "1999-01-01" is unknown`)
}

func TestZeroOptionsServeSessions(t *testing.T) {
	t.Parallel()
	h, err := ssehandler.New(newScript(), ssehandler.Options{})
	require.NoError(t, err)
	server := httptest.NewServer(h)
	defer server.Close()

	in := mcptest.NewClient(t, server.URL).Session(revPriming)
	assert.Regexp(t, `^session_mcp_\d{13}_[0-9a-f]{32}$`, in.SessionID())
	stillServes(t, in)

	deleted := in.Do(http.MethodDelete, "")
	refusedWith(t, deleted, http.StatusMethodNotAllowed, -32600, "", "GET, POST")
	assert.Equal(t, "GET, POST", deleted.Header.Get("Allow"))
	stillServes(t, in)
	assert.NoError(t, h.Shutdown(t.Context()))
}

func TestLabelIsPartOfTheSessionID(t *testing.T) {
	bubble(t, setup{Options: ssehandler.Options{Label: "eu-1"}}, func(t *testing.T, c *cluster) {
		assert.Regexp(t, fmt.Sprintf(`^session_eu-1_%d_`, time.Now().UnixMilli()), c.a.client.Session(revPlain).SessionID())
	})
}

func TestWrapSeesEveryMessageAndHidesNoInterface(t *testing.T) {
	var wrapped atomic.Int32
	s := speaks(revPlain)
	s.Options.Wrap = func(next backend.Handler) backend.Handler {
		return backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			wrapped.Add(1)
			req.ID = json.RawMessage(`"the wrapper's own"`)
			return next.Handle(ctx, req)
		})
	}
	bubble(t, s, func(t *testing.T, c *cluster) {
		r := c.a.client.Post(mcptest.Initialize(revPriming))
		assert.Equal(t, revPlain, r.Header.Get("Mcp-Protocol-Version"))
		assert.Equal(t, "0", string(r.Reply().ID))
		gets202(t, c.a.client.With("Mcp-Session-Id", r.Header.Get("Mcp-Session-Id")).Post(mcptest.Notification("note", "{}")))
		assert.EqualValues(t, 2, wrapped.Load())
	})
}
