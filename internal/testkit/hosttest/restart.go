package hosttest

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/clienttest"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// Restart replaces a server that has no Redis. It checks what the manual says of the
// clients: none opens a new session after a 404, or sends subscriptions/listen again.
func Restart(t *testing.T, start Start, profiles []clienttest.Profile) {
	retry := []string{"-retry", clienttest.Retry.String()}
	next := start(t, retry...)
	forEachStreamable(t, profiles, func(t *testing.T, profile clienttest.Profile) {
		old := start(t, retry...)
		proxy := mcptest.NewProxy(t, old.URL)
		u := connect(t, profile, proxy.URL)
		for len(u.changes) == 0 { // clients begin to listen in the background
			u.requireResult(t, "announce", clienttest.Arguments{}, "announced")
			time.Sleep(clienttest.Retry)
		}

		proxy.SetTargets(next.URL)
		before := len(proxy.Passed())
		require.NoError(t, old.Signal(syscall.SIGTERM))
		require.Zero(t, old.Wait())
		// Two seconds outlast every client's first delay before it reconnects.
		for began := time.Now(); time.Since(began) < 2*time.Second; time.Sleep(5 * clienttest.Retry) {
			_, err := u.Call(u.ctx, "echo", clienttest.Arguments{Text: "hello"})
			require.Equal(t, profile.Revision == statelessRevision, err == nil, "the call's error is %v", err)
		}
		for _, passage := range proxy.Passed()[before:] {
			assert.NotEqual(t, "subscriptions/listen", passage.Header.Get("Mcp-Method"))
		}
	})
}
