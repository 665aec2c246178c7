//go:build chaos

package e2e

import (
	"context"
	"flag"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
)

var (
	outageLength = flag.Duration("outage", 15*time.Second, "how long Redis is down for a client that reconnects")
	outageRetry  = flag.Duration("outage-retry", 20*time.Millisecond, "the server's -retry in that test")
)

// go-sdk's client gives up its session after five reconnections that bring no new event id.
func TestAClientThatReconnectsWhileRedisIsDownKeepsItsSession(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	proxy := mcptest.NewProxy(t, startFull(t, "-redis", redis.URL(), "-retry", outageRetry.String()).URL)
	ctx, cancel := context.WithTimeout(t.Context(), *outageLength+2*mcptest.Patience)
	defer cancel()
	changes := make(chan struct{}, 100)
	client := connect(ctx, t, proxy.URL, "2025-11-25", mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes <- struct{}{} },
	})
	requireAnnouncement := func() {
		require.Eventually(t, func() bool {
			text, _ := callTool(ctx, client, &mcp.CallToolParams{Name: "announce"})
			return text == "announced"
		}, mcptest.Patience, 10*tick)
		select {
		case <-changes:
		case <-ctx.Done():
			require.FailNow(t, "the client did not hear the announcement")
		}
	}
	gets := func() int {
		return len(slices.DeleteFunc(proxy.Passed(), func(p mcptest.Passage) bool { return p.Method != http.MethodGet }))
	}
	requireAnnouncement()

	redis.Stop()
	before := gets()
	proxy.Cut()
	require.Eventually(t, func() bool { return gets() > before }, mcptest.Patience, tick)
	time.Sleep(*outageLength)
	t.Log("GETs during the outage:", gets()-before)
	redis.Restart()
	requireAnnouncement()
}
