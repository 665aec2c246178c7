package ssehandler_test

import (
	"context"
	"encoding/json"
	"io"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

const (
	toolsChanged = "notifications/tools/list_changed"
	acknowledged = "notifications/subscriptions/acknowledged"
	wantsTools   = `{"toolsListChanged":true}`
)

// openSubscription opens a subscriptions/listen stream, and reads its acknowledgement.
func (r *replica) openSubscription(t *testing.T, id, filter string) *mcptest.Response {
	t.Helper()
	stream := r.client.Stateless(id, "subscriptions/listen", `{"notifications":`+filter+`}`)
	require.Equal(t, acknowledged, stream.Message().Method)
	return stream
}

func TestABroadcastReachesSubscriptionsByTheirFilterOnEveryReplica(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	wanted := map[*mcptest.Response][]string{}
	for filter, tags := range map[string][]string{
		wantsTools: {"tools"},
		`{"promptsListChanged":true,"resourcesListChanged":true}`:          {"prompts", "resources"},
		`{"toolsListChanged":false,"resourceSubscriptions":["file:///a"]}`: {"a"},
		`{"somethingNewer":true}`:                                          nil,
	} {
		wanted[c.a.openSubscription(t, "1", filter)] = tags
		wanted[c.b.openSubscription(t, "1", filter)] = tags
	}
	for _, n := range [][2]string{
		{toolsChanged, `{"tag":"tools"}`},
		{"notifications/prompts/list_changed", `{"tag":"prompts"}`},
		{"notifications/resources/list_changed", `{"tag":"resources"}`},
		{"notifications/resources/updated", `{"tag":"a","uri":"file:///a"}`},
		{"notifications/resources/updated", `{"tag":"b","uri":"file:///b"}`},
		{"notifications/message", `{"tag":"log","level":"error"}`},
	} {
		require.NoError(t, c.a.Broadcast(t.Context(), n[0], json.RawMessage(n[1])))
	}
	require.NoError(t, c.a.Shutdown(t.Context()))
	require.NoError(t, c.b.Shutdown(t.Context()))
	for stream, tags := range wanted {
		assert.Equal(t, tags, tagsUntil(t, stream, "notifications/cancelled"))
	}
}

func TestABroadcastNamesEachSubscriptionAndKeepsItsOwnMeta(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	streams := map[string]*mcptest.Response{`"x"`: c.a.openSubscription(t, `"x"`, wantsTools), "7": c.b.openSubscription(t, "7", wantsTools)}
	for params, more := range map[string]string{"": "", `{"_meta":null}`: "", `{"_meta":{"k":1}}`: `"k":1,`} {
		require.NoError(t, c.a.Broadcast(t.Context(), toolsChanged, json.RawMessage(params)))
		for id, stream := range streams {
			assert.JSONEq(t, `{"_meta":{`+more+`"io.modelcontextprotocol/subscriptionId":`+id+`}}`, string(stream.Message().Params))
		}
	}
}

func TestOnlyWhatTheBackendAcknowledgesIsBroadcast(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	c.script.on("subscriptions/listen", func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
		assert.NoError(t, c.a.Broadcast(ctx, toolsChanged, []byte(`{"tag":"early"}`)))
		assert.Error(t, req.Notify(ctx, acknowledged, []byte(`{"notifications":{"toolsListChanged":"yes"}}`)))
		assert.NoError(t, req.Notify(ctx, acknowledged, []byte(`{"notifications":`+wantsTools+`}`)))
		assert.NoError(t, c.a.Broadcast(ctx, "notifications/prompts/list_changed", []byte(`{"tag":"prompts"}`)))
		assert.NoError(t, c.a.Broadcast(ctx, toolsChanged, []byte(`{"tag":"tools"}`)))
		return nil, req.Notify(ctx, "end", nil)
	})
	stream := c.a.openSubscription(t, "1", `{"toolsListChanged":true,"promptsListChanged":true}`)
	assert.Equal(t, []string{"tools"}, tagsUntil(t, stream, "end"))
	assert.Nil(t, stream.Reply().Error)
	assert.ErrorIs(t, c.script.requests("subscriptions/listen")[0].Notify(t.Context(), acknowledged, nil), backend.ErrClosed)
}

func TestASubscriptionThatFallsTooFarBehindEndsWithAnError(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		stalled := c.a.openSubscription(t, "1", wantsTools)
		// The first is stuck in the write, and the second fills the room.
		for _, size := range []int{1, 8 << 20} {
			require.NoError(t, c.script.requests("subscriptions/listen")[0].Notify(t.Context(), "note", bulky(size)))
			synctest.Wait()
		}
		for range 2 {
			require.NoError(t, c.a.Broadcast(t.Context(), toolsChanged, nil))
		}
		synctest.Wait()
		assert.Len(t, c.fired("EventsLost"), 1)
		_, err := io.CopyN(io.Discard, stalled.Body, 8<<20)
		require.NoError(t, err)
		stalled.Block()
		assert.Equal(t, "notifications/cancelled", stalled.Message().Method)
		assert.Contains(t, stalled.Message().Error.Message, "too slowly")
		streamEnds(t, stalled)
	})
}
