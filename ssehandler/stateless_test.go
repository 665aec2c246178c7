package ssehandler_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
)

const (
	metaRevision     = `"io.modelcontextprotocol/protocolVersion":`
	metaCapabilities = `"io.modelcontextprotocol/clientCapabilities":{}`
	metaComplete     = `{"_meta":{` + metaRevision + `"2026-07-28",` + metaCapabilities + `}}`
)

func TestStatelessChecksComeInTheRevisionsOrder(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		for _, test := range []struct {
			header, meta string
			code         int
			cause        string
		}{
			{"2026-07-28", ``, -32602, "protocolVersion"},
			{"2026-07-28", metaRevision + `5,` + metaCapabilities, -32602, "protocolVersion"},
			{"2026-07-28", metaRevision + `"2099-01-01"`, -32602, "clientCapabilities"},
			{"2026-07-28", metaRevision + `"2099-01-01",` + metaCapabilities, -32020, "mismatch"},
			{"", metaRevision + `"2026-07-28",` + metaCapabilities, -32020, "mismatch"},
			{"2099-01-01", metaRevision + `"2099-01-01",` + metaCapabilities, -32022, "2026-07-28"},
			{revPriming, metaRevision + `"2025-11-25",` + metaCapabilities, -32022, "needs a session"},
		} {
			// These come even before the check of Accept.
			client := c.a.client.With("Mcp-Protocol-Version", test.header, "Accept", "text/html")
			refusedWith(t, client.Post(rpc("ping", `{"_meta":{`+test.meta+`}}`)), 400, test.code, "1", test.cause)
		}
		response := `{"jsonrpc":"2.0","id":1,"result":{}}`
		refusedWith(t, c.a.client.With("Mcp-Protocol-Version", "2026-07-28").Post(response), 400, -32600, "", "no responses")
		assert.Empty(t, c.script.requests("ping"))
	})
}

func TestAStatelessStatusFollowsTheErrorCode(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		for code, status := range map[int]int{
			-32601: 404, -32600: 400, -32602: 400, -32020: 400, -32021: 400, -32022: 400, -32603: 200, 7: 200,
		} {
			c.script.on("slow", func(context.Context, *backend.Request) (json.RawMessage, error) {
				time.Sleep(time.Second)
				return nil, &backend.Error{Code: code, Message: "no"}
			})
			refusedWith(t, c.a.client.Stateless("1", "slow", "{}"), status, code, "1", "no")
		}
	})
}

func TestStatelessCallsNeverTouchTheStore(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		c.a.store.before(func(method string) error {
			assert.Equal(t, "DeleteExpired", method)
			return nil
		})
		client := c.a.client.With("Mcp-Session-Id", "ignored", "Last-Event-ID", "ignored")
		for _, method := range []string{"initialize", "server/discover", "resources/subscribe", "count"} {
			r := client.Stateless("1", method, `{"n":2}`)
			r.Reply()
			assert.Empty(t, r.Header.Get("Mcp-Session-Id"))
			assert.Empty(t, r.LastID)
			req := c.script.requests(method)[0]
			assert.True(t, req.Session == nil)
			assert.Equal(t, "2026-07-28", req.Revision)
		}
		assert.Empty(t, c.fired("SessionOpened"))
	})
}

func TestDisconnectingCancelsAStatelessCall(t *testing.T) {
	bubble(t, setup{Options: ssehandler.Options{MaxStatelessCalls: 1}}, func(t *testing.T, c *cluster) {
		client := c.a.client.With("Mcp-Protocol-Version", "2026-07-28")
		for _, client := range []*mcptest.Client{client, jsonOnly(client)} {
			hangUp := postAndHangUp(t, client, rpc("hold", metaComplete))
			held := c.script.held(t)
			hangUp()
			assert.ErrorIs(t, context.Cause(held.ctx), context.Canceled)
		}

		r, held := client.Stateless("1", "hold", `{"n":1}`), c.script.held(t)
		r.Cut()
		receive(t, held.ctx.Done())
		assert.ErrorIs(t, held.Notify(t.Context(), "note", nil), backend.ErrClosed)
		synctest.Wait()
		assert.Nil(t, client.Stateless("1", "ping", "{}").Reply().Error)
		assert.NotContains(t, c.logs(), "ERROR")
	})
}

func TestAStatelessCallCanNeitherAskNorDisconnect(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		r, held := c.a.client.Stateless("1", "hold", `{"n":1}`), c.script.held(t)
		_, err := held.Call(t.Context(), "roots/list", nil)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		held.Disconnect(0)
		synctest.Wait()
		held.release()
		assert.Equal(t, "notifications/progress", r.Message().Method)
		assert.JSONEq(t, `{"resultType":"complete","released":true}`, string(r.Message().Result))
	})
}

func TestAStatelessNotificationGets202AndCancelsNothing(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		c.a.client.Stateless("1", "hold", `{"n":1}`)
		held := c.script.held(t)
		gets202(t, c.a.client.With("Mcp-Protocol-Version", "2026-07-28").Post(cancelOf("1")))
		assert.NoError(t, held.ctx.Err())

		req := c.script.requests("notifications/cancelled")[0]
		assert.Equal(t, "2026-07-28", req.Revision)
		assert.True(t, req.Session == nil)
		assert.ErrorIs(t, req.Notify(t.Context(), "note", nil), backend.ErrClosed)
		_, err := req.Call(t.Context(), "ping", nil)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		req.Disconnect(0)
	})
}
