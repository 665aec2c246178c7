package ssehandler_test

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func batchOf(messages ...string) string { return "[" + strings.Join(messages, ",") + "]" }

func batchReplies(t *testing.T, r *mcptest.Response) (replies []mcptest.Message) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(r.Text()), &replies))
	return replies
}

func TestABatchGetsAResponseForEachRequest(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revBatches)
		replies := batchReplies(t, in.Post(batchOf(
			rpc("echo", `{"i":0}`), mcptest.Notification("note", "{}"), rpc("echo", `{"i":1}`), mcptest.Request(`"p"`, "panic", "{}"),
		)))
		require.Len(t, replies, 3)
		assert.JSONEq(t, `{"i":0}`, string(replies[0].Result))
		assert.JSONEq(t, `{"i":1}`, string(replies[1].Result))
		failedWith(t, replies[2], -32603, `"p"`, "internal error")
		assert.Len(t, c.script.requests("note"), 1)

		assert.Len(t, batchReplies(t, in.Post(batchOf(rpc("ping", "")))), 1)
	})
}

func TestABatchWithoutRequestsGets202AndKeepsItsOrder(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		gets202(t, c.a.client.Session(revBatches).Post(batchOf(
			mcptest.Notification("note", `{"i":0}`), `{"jsonrpc":"2.0","id":1,"result":{}}`, mcptest.Notification("note", `{"i":1}`),
		)))
		notes := c.script.requests("note")
		require.Len(t, notes, 2)
		assert.Equal(t, `{"i":0}`, string(notes[0].Params))
	})
}

func TestTheCallsOfABatchRunTogetherAndShareAStream(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		r := c.a.client.Session(revBatches).Post(batchOf(rpc("hold", `{"n":1}`), mcptest.Request("2", "hold", "{}")))
		first, second := c.script.held(t), c.script.held(t)
		second.release()
		first.release()
		assert.Equal(t, "notifications/progress", r.Message().Method)
		assert.ElementsMatch(t, []string{"1", "2"}, []string{string(r.Message().ID), string(r.Message().ID)})
		assert.Empty(t, r.Text())
	})
}

func TestACallCancelledInItsOwnBatchNeverRuns(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		r := c.a.client.Session(revBatches).Post(batchOf(rpc("hold", ""), mcptest.Request("2", "ping", "{}"), cancelOf("1")))
		assert.Equal(t, "2", string(r.Message().ID))
		assert.Empty(t, r.Text())
		synctest.Wait()
		assert.Empty(t, c.script.requests("hold"))
	})
}

func TestOnlyOneRevisionHasBatches(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		batch := batchOf(rpc("ping", ""))
		for _, revision := range []string{revPriming, revPlain, revGetFirst} {
			in := c.a.client.Session(revision)
			refusedWith(t, in.With("Mcp-Protocol-Version", revBatches).Post(batch), 400, -32600, "", revision+" has no batches")
			stillServes(t, in)
		}
		refusedWith(t, c.a.client.With("Mcp-Protocol-Version", "2026-07-28").Post(batch), 400, -32600, "", "no batches")
		refusedWith(t, c.a.client.Post(batchOf(mcptest.Initialize(revBatches))), 400, -32600, "", "initialize cannot be part of a batch")
		assert.Empty(t, c.script.requests("ping"))
	})
}
