//go:build chaos && unix

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/issuertest"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
)

func TestASessionHasOneChildOverTwoReplicasAndEndsWithItsHome(t *testing.T) {
	t.Parallel()
	children := startCensus(t)
	g := &guarded{t: t, issuer: issuertest.Start(t), audit: filepath.Join(t.TempDir(), "audit.jsonl")}
	flags := []string{"-redis", redistest.Start(t).URL(), "-issuer", g.issuer.URL, "-resource", resource, "-audit", g.audit, "-rate", "4", "-hide", "hang"}
	var replicas [2]*mcptest.Process
	for i := range replicas {
		addr := freeAddress(t)
		replicas[i] = startFull(t, slices.Concat(flags, []string{"-addr", addr, "-advertise", "http://" + addr}, children.child())...)
		g.urls[i] = replicas[i].URL
	}
	atHome := g.client("ann").Session("2025-11-25")
	away := atHome.At(g.urls[1])

	next := mcptest.Request("1", "tools/call", `{"name":"next"}`)
	for i, client := range []*mcptest.Client{away, atHome, away, atHome} {
		assert.Contains(t, string(client.Post(next).Reply().Result), fmt.Sprintf(`"text":"%d"`, i+1))
	}
	assert.Equal(t, http.StatusTooManyRequests, away.Post(next).StatusCode)
	g.audited(5, `"ann"`, "tools/call")
	tools := string(away.Post(mcptest.Request("1", "tools/list", "{}")).Reply().Result)
	assert.Contains(t, tools, `"next"`)
	assert.NotContains(t, tools, `"hang"`)
	children.require(1)

	replicas[0].Kill()
	killed, ping := time.Now(), mcptest.Request("1", "ping", "{}")
	status := away.Post(ping).StatusCode
	require.Equal(t, http.StatusServiceUnavailable, status)
	for ; status == http.StatusServiceUnavailable && time.Since(killed) < 15*time.Second; status = away.Post(ping).StatusCode {
		time.Sleep(100 * time.Millisecond)
	}
	assert.Equal(t, http.StatusNotFound, status)
	t.Logf("404 came after %v", time.Since(killed))
	if runtime.GOOS == "linux" {
		children.require(0)
	}
}
