package ssehandler_test

import (
	"bytes"
	"context"
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func cancelOf(id string) string {
	return mcptest.Notification("notifications/cancelled", `{"requestId":`+id+`}`)
}

func TestCancellingEndsTheCallAndItsStreamFromEitherReplica(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		for _, url := range []string{c.a.url, c.b.url} {
			r, held := in.Post(rpc("hold", "")), c.script.held(t)
			gets202(t, in.At(url).Post(cancelOf("1")))
			synctest.Wait()
			assert.ErrorIs(t, held.ctx.Err(), context.Canceled)
			assert.ErrorContains(t, context.Cause(held.ctx), "cancelled")
			assert.NotContains(t, r.Text(), "data:")
		}
		assert.Len(t, c.script.requests("notifications/cancelled"), 2)
		assert.NotContains(t, c.logs(), "ERROR")
	})
}

func TestACallCancelledBeforeItsHeadersGetsAStreamWithoutAResponse(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		await := inBackground(t, in, rpc("hold", ""))
		c.script.held(t)
		gets202(t, in.Post(cancelOf("1")))
		r := await()
		assert.Equal(t, "text/event-stream", r.Header.Get("Content-Type"))
		assert.NotContains(t, r.Text(), "data:")
	})
}

func TestACancelledJSONOnlyCallGetsAnError(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := jsonOnly(c.a.client.Session(revPlain))
		await := inBackground(t, in, rpc("hold", ""))
		c.script.held(t)
		gets202(t, in.At(c.b.url).Post(cancelOf("1")))
		refusedWith(t, await(), 200, -32603, "1", "cancelled")
	})
}

func TestACancelledGetFirstCallGetsNoResponse(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in, stream := c.a.client.GetFirst()
		gets202(t, in.Post(rpc("hold", "")))
		held := c.script.held(t)
		gets202(t, in.At(c.b.url).Post(cancelOf("1")))
		receive(t, held.ctx.Done())
		time.Sleep(20 * time.Second) // past where a forgotten lease would bring an error
		nothingMoreCame(t, c, in, stream)
	})
}

func TestABackendThatActsOnACancellationSendsNoResponse(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		r, held := in.Post(rpc("hold", "")), c.script.held(t)
		c.script.on("notifications/cancelled", func(context.Context, *backend.Request) (json.RawMessage, error) {
			held.release()
			time.Sleep(time.Second)
			return nil, nil
		})
		gets202(t, in.Post(cancelOf("1")))
		assert.NotContains(t, r.Text(), "data:")
	})
}

func TestACancellationMatchesAnIDByValue(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in, other := c.a.client.Session(revPlain), c.a.client.Session(revPlain)
		for _, test := range []struct {
			id, cancelled string
			matches       bool
		}{
			{`10`, `1e1`, true},
			{`"A"`, `"\u0041"`, true},
			{`1`, `"1"`, false},
			{`9007199254740993`, `9007199254740992`, false},
			{`0`, `null`, false},
			{`""`, `{}`, false},
		} {
			in.Post(mcptest.Request(test.id, "hold", "{}"))
			held := c.script.held(t)
			gets202(t, other.Post(cancelOf(test.id)))
			gets202(t, in.Post(mcptest.Notification("notifications/cancelled", "{}")))
			gets202(t, in.At(c.b.url).Post(cancelOf(test.cancelled)))
			synctest.Wait()
			assert.Equal(t, test.matches, held.ctx.Err() != nil, test)
			held.release()
		}
	})
}

func TestACancelledIDCanBeUsedAgain(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		for _, url := range []string{c.a.url, c.b.url} {
			gets202(t, in.At(url).Post(cancelOf("1")))
			r, held := in.Post(rpc("hold", "")), c.script.held(t)
			gets202(t, in.At(url).Post(cancelOf("2"))) // the replica reads the old cancellation again
			synctest.Wait()
			held.release()
			assert.JSONEq(t, `{"released":true}`, string(r.Reply().Result))
		}
	})
}

func TestACancellationWhoseSignalIsLostArrivesWithinFiveSeconds(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		c.a.store.deaf.Store(true)
		inBackground(t, jsonOnly(in), rpc("hold", ""))
		held := c.script.held(t)
		gets202(t, in.At(c.b.url).Post(cancelOf("1")))
		time.Sleep(5 * time.Second)
		synctest.Wait()
		assert.Error(t, held.ctx.Err())
	})
}

func TestCancellationsDoNotPileUpInTheRecord(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revBatches)
		kept := func() int {
			stored, err := c.memory.Load(t.Context(), in.SessionID())
			require.NoError(t, err)
			return bytes.Count(stored.Data, []byte(`"at":`))
		}
		gets202(t, in.Post(batchOf(cancelOf("1"), cancelOf("2"), cancelOf("null"))))
		assert.Equal(t, 2, kept())
		time.Sleep(2 * time.Minute)
		gets202(t, in.Post(cancelOf("3")))
		assert.Equal(t, 1, kept())
	})
}

func TestACancellationThatCannotBeStoredGets503(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		in.Post(rpc("hold", ""))
		held := c.script.held(t)
		c.a.store.fail("Update")
		refusedWith(t, in.Post(cancelOf("1")), 503, -32603, "", "store")
		assert.Error(t, held.ctx.Err(), "a call on this replica needs no store to end")
	})
}
