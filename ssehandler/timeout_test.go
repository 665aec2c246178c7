package ssehandler_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/ssehandler"
)

func TestACallIsAnsweredAtItsTimeoutInEveryGeneration(t *testing.T) {
	t.Parallel()
	for name, open := range generations {
		t.Run(name, func(t *testing.T) {
			bubble(t, setup{Options: ssehandler.Options{CallTimeout: 2 * time.Second}}, func(t *testing.T, c *cluster) {
				c.script.on("deaf", func(context.Context, *backend.Request) (json.RawMessage, error) {
					time.Sleep(time.Minute)
					return nil, nil
				})
				call, start := open(c), time.Now()
				for _, method := range []string{"deaf", "hold"} {
					began := time.Now()
					failedWith(t, call("1", method, "{}").Reply(), -31408, "1", "CallTimeout")
					assert.Equal(t, 2*time.Second, time.Since(began))
				}
				require.ErrorIs(t, c.script.held(t).ctx.Err(), context.DeadlineExceeded)
				assert.Nil(t, call("1", "sleep", `{"ms":1999}`).Reply().Error)

				require.NoError(t, errors.Join(c.a.Shutdown(t.Context()), c.b.Shutdown(t.Context())))
				assert.Equal(t, time.Minute, time.Since(start), "Shutdown waits for the call that ignores its context")
			})
		})
	}
}

func TestASubscriptionHasNoTimeout(t *testing.T) {
	bubble(t, setup{Options: ssehandler.Options{CallTimeout: time.Second}}, func(t *testing.T, c *cluster) {
		staysQuiet(t, c.a.openSubscription(t, "1", wantsTools), time.Minute)
	})
}

func TestReadyFailsInAnOutageAndAfterDrain(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		c.a.store.fail()
		require.ErrorIs(t, c.a.Ready(t.Context()), errOutage)
		c.a.store.restore()
		require.NoError(t, c.a.Ready(t.Context()))
		c.a.Drain()
		assert.Error(t, c.a.Ready(t.Context()))
	})
}
