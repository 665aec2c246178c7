package ssehandler_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/ssehandler"
)

// detaching answers the method "detach" at once, and runs the method in its params on.
type detaching struct {
	ends    chan string
	cancels chan func()
}

func (d detaching) wrap(next backend.Handler) backend.Handler {
	return backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
		var params struct{ Run string }
		if req.Method != "detach" || json.Unmarshal(req.Params, &params) != nil {
			return next.Handle(ctx, req)
		}
		inner := *req
		inner.Method = params.Run
		cancel, err := backend.Detach(ctx, backend.Detached{
			Handler: next, Request: &inner, State: &backend.State{LogLevel: "error"},
			Done: func(_ context.Context, result json.RawMessage, failure *backend.Error) {
				time.Sleep(100 * time.Millisecond)
				d.ends <- fmt.Sprint(string(result), failure)
			},
		})
		d.cancels <- cancel
		return nil, err
	})
}

func withDetaching(t *testing.T, options ssehandler.Options, test func(*testing.T, *cluster, detaching)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := detaching{ends: make(chan string, 10), cancels: make(chan func(), 10)}
		options.Wrap, options.Owner = d.wrap, func(r *http.Request) string { return r.Header.Get("User") }
		test(t, startOn(t, setup{Options: options}, pipeNetwork{}), d)
	})
}

func TestADetachedCallOutlivesItsPOSTAndShutdownWaitsForItsEnd(t *testing.T) {
	withDetaching(t, ssehandler.Options{MaxStatelessCalls: 2}, func(t *testing.T, c *cluster, d detaching) {
		require.Nil(t, c.a.client.Stateless("1", "detach", `{"run":"hold"}`).Reply().Error)
		held := c.script.held(t)
		assert.Equal(t, "error", held.Session.State().LogLevel)
		refusedWith(t, c.a.client.Stateless("1", "detach", `{"run":"hold"}`), http.StatusServiceUnavailable, -32603, "1", "MaxStatelessCalls")

		time.AfterFunc(time.Minute, held.release)
		require.NoError(t, c.a.Shutdown(t.Context()))
		require.Len(t, d.ends, 1)
		assert.Equal(t, `{"released":true}<nil>`, <-d.ends)
	})
}

func TestADetachedCallEndsAsAnyCallDoes(t *testing.T) {
	withDetaching(t, ssehandler.Options{CallTimeout: time.Second}, func(t *testing.T, c *cluster, d detaching) {
		ann := c.a.client.With("User", "ann")
		detach := func(method string) (cancel func()) {
			require.Nil(t, ann.Stateless("1", "detach", `{"run":"`+method+`"}`).Reply().Error)
			synctest.Wait()
			return <-d.cancels
		}
		detach("panic")
		assert.Contains(t, <-d.ends, "internal error")
		detach("hold")
		assert.Contains(t, <-d.ends, "CallTimeout")
		detach("hold")()
		assert.Contains(t, <-d.ends, "cancelled")
		detach("hold")
		require.NoError(t, c.b.SignOut(t.Context(), "ann"))
		assert.Contains(t, <-d.ends, "signed out")
		failedWith(t, ann.Session(revPlain).Post(rpc("detach", `{"run":"hold"}`)).Reply(), -32603, "1", "")
	})
}
