package e2e

import (
	"slices"
	"testing"

	"github.com/mcpsse/mcpsse/internal/testkit/clienttest"
	"github.com/mcpsse/mcpsse/internal/testkit/hosttest"
)

func TestGoClientsWorkInEveryGenerationThatTheySpeak(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) string { return startFull(t, "-retry", clienttest.Retry.String()).URL }
	clienttest.Run(t, start, slices.Concat(goSDKProfiles(), mcpGoProfiles()))
}

func TestGoClientsDoNotStartAgainAfterARestart(t *testing.T) {
	t.Parallel()
	hosttest.Restart(t, startFull, slices.Concat(goSDKProfiles(), mcpGoProfiles()))
}

func TestGoClientsWorkWithoutSessions(t *testing.T) {
	t.Parallel()
	hosttest.Sessionless(t, startFull, slices.Concat(goSDKProfiles(), mcpGoProfiles()))
}
