package e2e

import (
	"slices"
	"testing"

	"github.com/mcpsse/mcpsse/internal/clienttest"
)

func TestGoClientsWorkInEveryGenerationThatTheySpeak(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) string { return startFull(t, "-retry", clienttest.Retry.String()).URL }
	clienttest.Run(t, start, slices.Concat(goSDKProfiles(), mcpGoProfiles()))
}
