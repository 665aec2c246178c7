//go:build unix

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
)

// health returns the status of a replica's health check on a new connection, or 0 if its port is closed.
func health(t *testing.T, replica *mcptest.Process) int {
	r, err := mcptest.NewClient(t, strings.TrimSuffix(replica.URL, "/mcp")+"/healthz").Try(http.MethodGet, "")
	if err != nil {
		return 0
	}
	return r.StatusCode
}

func awaitHealth(t *testing.T, replica *mcptest.Process, statuses ...int) {
	t.Helper()
	for began := time.Now(); !slices.Contains(statuses, health(t, replica)); time.Sleep(tick) {
		require.Less(t, time.Since(began), mcptest.Patience)
	}
}

func TestARollingRestartUnderLoadFailsNoCallAndLosesNoSession(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	start := func() *mcptest.Process {
		return mcptest.Start(t, fullCommand(t, "-redis", redis.URL(), "-retry", "100ms", "-drain", "200ms"))
	}
	replicas := []*mcptest.Process{start(), start(), start()}
	proxy := mcptest.NewProxy(t, urls(replicas)...)
	load := startLoad(t, proxy.URL)
	load.awaitRound()

	retired := slices.Clone(replicas)
	for i, old := range retired {
		require.NoError(t, old.Signal(syscall.SIGTERM))
		awaitHealth(t, old, http.StatusServiceUnavailable, 0)
		proxy.SetTargets(urls(slices.Delete(slices.Clone(replicas), i, i+1))...)
		// The health check need only cover the closing of the port. After that the
		// proxy uses the connections that it still has, as one without checks would.
		awaitHealth(t, old, 0)
		proxy.SetTargets(urls(replicas)...)
		load.awaitRound()
		replicas[i] = start()
		proxy.SetTargets(urls(replicas)...)
	}
	for _, old := range retired {
		assert.Zero(t, old.Wait())
	}
	load.awaitRound()
	load.stop()
	t.Logf("%d calls in %d requests", load.calls(), len(proxy.Passed()))
}

func TestAReplicaThatDrainsFailsItsHealthCheckAndServesOn(t *testing.T) {
	t.Parallel()
	replica := mcptest.Start(t, fullCommand(t, "-redis", redistest.Start(t).URL(), "-drain", "1m"))
	require.Equal(t, http.StatusOK, health(t, replica))
	require.NoError(t, replica.Signal(syscall.SIGTERM))
	awaitHealth(t, replica, http.StatusServiceUnavailable)
	assert.Nil(t, mcptest.NewClient(t, replica.URL).Session("2025-11-25").Post(ping).Reply().Error)
}

func TestTheConnectionOfAStreamThatAShutdownEndsTakesOneMoreCall(t *testing.T) {
	t.Parallel()
	replica := mcptest.Start(t, fullCommand(t, "-redis", redistest.Start(t).URL()))
	session := mcptest.NewClient(t, replica.URL).Session("2025-11-25")
	// A call that waits for its answer keeps the replica from leaving, however slow this test is.
	waiting := session.Post(mcptest.Request("1", "tools/call", `{"name":"confirm"}`))
	require.Equal(t, "elicitation/create", waiting.Message().Method)
	listening := session.Get()

	require.NoError(t, replica.Signal(syscall.SIGTERM))
	assert.True(t, strings.HasSuffix(listening.Text(), "retry: 5000\n\n"))
	require.Zero(t, health(t, replica))
	last := session.Post(mcptest.Request("2", "tools/call", `{"name":"echo","arguments":{"text":"hello"}}`))
	assert.Equal(t, "hello", textOf(t, last.Reply()))
	assert.True(t, last.Close, "the response says that it is the connection's last")
}
