package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func TestAPlatformWithItsOwnSessionIDsIsServedWithoutSessions(t *testing.T) {
	t.Parallel()
	platform := mcptest.NewClient(t, startFull(t, "-sessionless").URL).With("Mcp-Session-Id", "7f0c1c52-9d1e-4b6a-8a55-3c2f6d0e9b17")

	assert.Nil(t, platform.Post(mcptest.Request("1", "ping", "{}")).Reply().Error, "a ping may come before any initialize")
	initialized := platform.Post(mcptest.Initialize("2025-06-18"))
	require.Nil(t, initialized.Reply().Error)
	assert.Empty(t, initialized.Header.Get("Mcp-Session-Id"))
	assert.Equal(t, "counted 2", textOf(t, platform.Post(mcptest.Request("2", "tools/call", countParams(2, 1))).Reply()))

	for _, client := range []*mcptest.Client{platform, platform.With("Mcp-Session-Id", "")} {
		assert.Equal(t, http.StatusMethodNotAllowed, client.Get().StatusCode)
		assert.Equal(t, http.StatusMethodNotAllowed, client.Do(http.MethodDelete, "").StatusCode)
	}
}
