package ssehandler_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/ssehandler"
)

// backendFaults are ways for a backend to go wrong, and what the log then says.
var backendFaults = []struct {
	handle backend.HandlerFunc
	logged string
}{
	{func(context.Context, *backend.Request) (json.RawMessage, error) { panic("a private panic") }, "a private panic"},
	{func(context.Context, *backend.Request) (json.RawMessage, error) { panic(http.ErrAbortHandler) }, "abort Handler"},
	{func(context.Context, *backend.Request) (json.RawMessage, error) { runtime.Goexit(); return nil, nil }, "Goexit"},
	{returning(`{"private":1}`, errors.New("a private error")), "a private error"},
	{returning("", (*backend.Error)(nil)), "error=<nil>"},
	{returning(`{"private":`, nil), "not valid JSON"},
	{returning(`{},"id":"private"`, nil), "not valid JSON"},
}

func TestABackendFaultFailsOneCallAndStaysPrivate(t *testing.T) {
	inEachGeneration(t, func(t *testing.T, c *cluster, call func(id, method, params string) *mcptest.Response) {
		for _, fault := range backendFaults {
			c.script.on("faulty", fault.handle)
			logged := len(c.logs())
			reply := failedWith(t, call("5", "faulty", "{}").Reply(), -32603, "5", "internal error")
			assert.NotContains(t, reply.Error.Message, "private")
			assert.Contains(t, c.logs()[logged:], fault.logged)
			assert.Nil(t, call("6", "ping", "{}").Reply().Error)
		}
	})
}

func TestANotificationGets202WhateverTheBackendDoes(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in, stateless := c.a.client.Session(revPlain), c.a.client.With("Mcp-Protocol-Version", "2026-07-28")
		for _, fault := range backendFaults {
			c.script.on("faulty", fault.handle)
			gets202(t, in.Post(mcptest.Notification("faulty", "{}")))
			gets202(t, stateless.Post(mcptest.Notification("faulty", "{}")))
		}
		stillServes(t, in)
	})
}

func TestABackendErrorReachesTheClientAsItIs(t *testing.T) {
	inEachGeneration(t, func(t *testing.T, c *cluster, call func(id, method, params string) *mcptest.Response) {
		for data, want := range map[string]string{"{\n\"a\": 1\n}": `{"a":1}`, `{"broken`: ``, ``: ``} {
			failure := &backend.Error{Code: 7, Message: "two\nlines", Data: json.RawMessage(data)}
			c.script.on("faulty", returning("", fmt.Errorf("private: %w", failure)))
			reply := failedWith(t, call("1", "faulty", "{}").Reply(), 7, "1", "")
			assert.Equal(t, "two\nlines", reply.Error.Message)
			assert.Equal(t, want, string(reply.Error.Data))
		}
	})
}

func TestAResultGoesOutOnOneLine(t *testing.T) {
	inEachGeneration(t, func(t *testing.T, c *cluster, call func(id, method, params string) *mcptest.Response) {
		c.script.on("lines", returning("\n{\r\n\t\"text\": \"a\u2028b\u2029c\u0085d\\n\\nid: 9\xff\"\r}\n\n", nil))
		r := call("\"\u2028\"", "lines", "{}")
		var text string
		if r.Header.Get("Content-Type") == "application/json" {
			text = r.Text()
		} else {
			text = r.Event().Data
		}
		text = strings.Replace(text, `"resultType":"complete",`, "", 1) // added to a stateless result
		assert.Equal(t, `{"jsonrpc":"2.0","id":"\u2028","result":{"text":"a\u2028b\u2029c\u0085d\n\nid: 9`+"\ufffd"+`"}}`, text)
	})
}

func TestLogsNameASessionByItsDigestUnlessAsked(t *testing.T) {
	for _, reveal := range []bool{false, true} {
		t.Run(fmt.Sprint("reveal=", reveal), func(t *testing.T) {
			bubble(t, setup{Options: ssehandler.Options{RevealSessionID: reveal}}, func(t *testing.T, c *cluster) {
				in := c.a.client.Session(revPlain)
				id := in.SessionID()
				byURL := c.a.client.At(c.a.url + "?sessionId=" + id)
				byURL.Post(rpc("panic", "")).Text()
				byURL.Post(rpc("fail", "")).Text()
				byURL.Post("{").Text()
				byURL.Do(http.MethodPut, "").Text()
				byURL.With("Mcp-Session-Id", id+"0").Post(rpc("ping", "")).Text()
				for _, eventID := range []string{id, id + "_99", id + "~gone_1"} {
					assert.NotContains(t, in.Resume(eventID).Text(), id)
				}
				in.Do(http.MethodDelete, "").Text()
				in.Do(http.MethodDelete, "").Text()
				in.Get().Text()

				assert.Equal(t, reveal, strings.Contains(c.logs(), id[strings.LastIndex(id, "_"):]))
				assert.Equal(t, !reveal, strings.Contains(c.logs(), "session="+protocol.Digest(id)))
			})
		})
	}
}
