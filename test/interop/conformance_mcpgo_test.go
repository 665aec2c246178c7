//go:build interop

package interop

import "testing"

func TestConformanceWithMCPGo(t *testing.T) {
	requireConformance(t, start(t, "test/conformance", "-backend", "mcpgo").URL)
}
