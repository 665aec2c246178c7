//go:build interop

package interop

import (
	"testing"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
)

func TestConformanceThroughARoundRobinProxyOverThreeReplicas(t *testing.T) {
	redis := redistest.Start(t)
	var urls []string
	for range 3 {
		urls = append(urls, start(t, "test/conformance", "-redis", redis.URL()).URL)
	}
	requireConformance(t, mcptest.NewProxy(t, urls...).URL)
}
