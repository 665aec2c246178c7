package ssehandler_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

type pinningScript struct{ *script }

func (pinningScript) PinsSessions() bool { return true }

func TestAPinnedSessionEndsOnlyOnceItsHomeHasStoppedRenewing(t *testing.T) {
	bubble(t, setup{Backend: func(s *script) backend.Handler { return pinningScript{s} }}, func(t *testing.T, c *cluster) {
		elsewhere := c.a.client.Session(revPlain).At(c.b.url)
		ping := func() *mcptest.Response { return elsewhere.Post(rpc("ping", "")) }
		time.Sleep(time.Hour)
		refusedWith(t, ping(), http.StatusServiceUnavailable, -32603, "", "Advertise")

		// After an outage of the store the lease has lapsed, but its home lives.
		c.a.store.fail()
		time.Sleep(time.Minute + time.Millisecond)
		c.a.store.restore()
		assert.Equal(t, http.StatusServiceUnavailable, ping().StatusCode)

		c.a.store.fail()
		died := time.Now()
		for ping().StatusCode == http.StatusServiceUnavailable {
			require.Less(t, time.Since(died), 15*time.Second)
			time.Sleep(time.Second)
		}
		assert.Less(t, time.Since(died), 15*time.Second)
		refusedAsUnknown(t, ping())
		assert.Equal(t, backend.EndHomeLost, c.fired("SessionEnded")[0].reason)
	})
}
