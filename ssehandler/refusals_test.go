package ssehandler_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func TestABadBodyIsRefusedAndTheSessionGoesOn(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPriming)
		for _, test := range []struct {
			body      string
			code      int
			id, cause string
		}{
			{``, -32700, "", "empty"},
			{`{"jsonrpc":`, -32700, "", "invalid JSON"},
			{`hello`, -32700, "", "invalid JSON"},
			{rpc("ping", "") + rpc("ping", ""), -32700, "", "one message"},
			{`[]`, -32600, "", "batch is empty"},
			{`{"test":"data"}`, -32600, "", "jsonrpc"},
			{`{"jsonrpc":"2.0","id":7,"method":5}`, -32600, "7", "method"},
			{mcptest.Request("null", "ping", "{}"), -32600, "", "id"},
			{mcptest.Request("1.5", "ping", "{}"), -32600, "", "id"},
			{mcptest.Request(`"a"`, "ping", "3"), -32600, `"a"`, "params"},
		} {
			refusedWith(t, in.Post(test.body), 400, test.code, test.id, test.cause)
			stillServes(t, in)
		}
		assert.Empty(t, c.script.requests("ping"))
	})
}

func TestBadHeadersAreRefusedWithTheRequestsID(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in, ping := c.a.client.Session(revPriming), rpc("ping", "")
		refusedWith(t, c.a.client.Post(ping), 400, -32600, "1", "Mcp-Session-Id")
		refusedWith(t, c.a.client.Post(mcptest.Notification("initialize", "{}")), 400, -32600, "", `no "id"`)
		refusedWith(t, in.At(c.a.url+"?sessionId=other").Post(ping), 400, -32600, "1", "two sessions")
		refusedWith(t, in.With("Mcp-Protocol-Version", "1999-01-01").Post(ping), 400, -32022, "1", "1999-01-01")
		refusedWith(t, in.With("Mcp-Protocol-Version", revPlain+","+revPriming).Post(ping), 400, -32600, "1", "two different")
		stillServes(t, in)
	})
}

func TestAnUnknownSessionGets404WithoutAnID(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		for _, id := range []string{"nonsense", protocol.NewSessionID("mcp", time.Now())} {
			in := c.a.client.With("Mcp-Session-Id", id)
			refusedAsUnknown(t, in.Post(rpc("ping", "")))
			refusedAsUnknown(t, in.Post(mcptest.Initialize(revPriming)))
			refusedAsUnknown(t, in.Post(mcptest.Notification("note", "{}")))
			refusedAsUnknown(t, in.Get())
			refusedAsUnknown(t, in.Do(http.MethodDelete, ""))
			refusedAsUnknown(t, c.a.client.At(c.a.url+"?sessionId="+id).Post(rpc("ping", "")))
		}
		assert.Empty(t, sessionsInStore(t, c))
	})
}

func TestOtherMethodsGet405AndOpenNothing(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		for _, method := range []string{http.MethodPut, http.MethodPatch, http.MethodOptions, http.MethodHead} {
			r := c.a.client.Do(method, "")
			assert.Equal(t, 405, r.StatusCode)
			assert.Equal(t, "GET, POST, DELETE", r.Header.Get("Allow"))
			if method != http.MethodHead {
				refusedWith(t, r, 405, -32600, "", "GET, POST, DELETE")
			}
		}
		assert.Empty(t, sessionsInStore(t, c))
		assert.Empty(t, c.fired("StreamOpened"))
	})
}

func TestAClientThatAcceptsNeitherFormGets406(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPriming)
		for _, accept := range []string{"text/html", "*/*;q=0"} {
			out := c.a.client.With("Accept", accept)
			refusedWith(t, in.With("Accept", accept).Post(rpc("ping", "")), 406, -32600, "1", "Accept")
			refusedWith(t, out.Post(mcptest.Initialize(revPriming)), 406, -32600, "0", "Accept")
			refusedWith(t, out.Stateless("1", "ping", "{}"), 406, -32600, "1", "Accept")
			gets202(t, in.With("Accept", accept).Post(mcptest.Notification("note", "{}")))
		}
		refusedWith(t, jsonOnly(in).Get(), 406, -32600, "", "text/event-stream")
		refusedWith(t, jsonOnly(c.a.client).Stateless("1", "subscriptions/listen", "{}"), 406, -32600, "1", "text/event-stream")
		assert.Len(t, sessionsInStore(t, c), 1)
		assert.Empty(t, c.script.requests("ping"))
		stillServes(t, in)
	})
}

func TestSlowAnswersOutliveTheServersWriteTimeout(t *testing.T) {
	for _, major := range []int{1, 2} {
		t.Run(fmt.Sprint("HTTP", major), func(t *testing.T) {
			var protocols http.Protocols
			protocols.SetHTTP1(major == 1)
			protocols.SetUnencryptedHTTP2(major == 2)
			s := setup{Server: func(s *http.Server) { s.WriteTimeout, s.Protocols = 2*time.Second, &protocols }}
			bubble(t, s, func(t *testing.T, c *cluster) {
				c.a.client.HTTP.Transport.(*http.Transport).Protocols = &protocols
				c.script.on("slow", func(context.Context, *backend.Request) (json.RawMessage, error) {
					time.Sleep(3 * time.Second)
					return nil, &backend.Error{Code: -32602, Message: "late"}
				})
				in := c.a.client.Session(revPlain)
				r := jsonOnly(in).Post(rpc("slow", ""))
				assert.Equal(t, major, r.ProtoMajor)
				failedWith(t, r.Reply(), -32602, "1", "late")
				refusedWith(t, c.a.client.Stateless("1", "slow", "{}"), 400, -32602, "1", "late")
				gets202(t, in.Post(mcptest.Notification("slow", "{}")))
			})
		})
	}
}
