package ssehandler_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/ssehandler"
)

func TestTheHooksHearOfEachOutgoingMessageOnce(t *testing.T) {
	sent := make(chan backend.MessageInfo, 100)
	hooks := backend.Hooks{MessageSent: func(_ context.Context, info backend.MessageInfo) { sent <- info }}
	bubble(t, setup{Options: ssehandler.Options{Hooks: []backend.Hooks{hooks}}}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPriming)
		id := in.SessionID()
		expect := func(session string, texts ...string) {
			t.Helper()
			synctest.Wait()
			require.Len(t, sent, len(texts))
			for _, text := range texts {
				info := <-sent
				assert.Contains(t, string(info.Data), text)
				assert.Equal(t, session, info.SessionID)
				assert.Equal(t, text == "for all", info.Broadcast)
			}
		}
		expect(id, "protocolVersion")

		stream := in.Post(rpc("count", `{"n":1}`))
		first := stream.Block().ID
		stream.Text()
		in.At(c.b.url).Resume(first).Text()
		expect(id, "progress", "counted")
		c.a.client.Stateless("1", "count", `{"n":1}`).Text()
		expect("", "progress", "counted")

		c.b.send(t, in, numbered(1))
		require.NoError(t, sessionOn(t, c, in).Notify(t.Context(), "direct", nil))
		in.Post(rpc("ask", ""))
		expect(id, "note", "direct", "roots/list")
		require.NoError(t, c.a.Broadcast(t.Context(), "for all", nil))
		expect("", "for all")
	})
}

func TestTheCoreAloneTellsTheHooksOfItsRefusals(t *testing.T) {
	refusals := make(chan backend.RefusalInfo, 10)
	hooks := backend.Hooks{Refused: func(_ context.Context, info backend.RefusalInfo) { refusals <- info }}
	bubble(t, setup{Options: ssehandler.Options{Hooks: []backend.Hooks{hooks}}}, func(t *testing.T, c *cluster) {
		c.a.client.Stateless("1", "unknown", "{}").Text()
		refusedAsUnknown(t, c.a.client.With("Mcp-Session-Id", "x").Post(rpc("ping", "")))
		info := <-refusals
		assert.Equal(t, "session_not_found", info.Reason)
		assert.Equal(t, "ping", info.Messages[0].Method)
	})
}
