package protocol_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/protocol"
)

func selected(t *testing.T, names ...string) protocol.Revisions {
	t.Helper()
	revisions, err := protocol.Select(names)
	require.NoError(t, err)
	return revisions
}

func TestSelectListsKnownRevisionsNewestFirst(t *testing.T) {
	assert.Equal(t, []string{"2026-07-28", "2025-03-26"}, selected(t, "2025-03-26", "2026-07-28", "2025-03-26").Names())
	assert.Equal(t, []string{"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}, selected(t).Names())
	_, err := protocol.Select([]string{"latest"})
	assert.ErrorContains(t, err, `"latest"`)
}

func TestNegotiationFallsBackToTheNewestWithSessions(t *testing.T) {
	for requested, want := range map[string]string{"2025-03-26": "2025-03-26", "2026-07-28": "2025-11-25", "1999": "2025-11-25", "": "2025-11-25"} {
		got, ok := selected(t).Negotiate(requested)
		assert.True(t, ok)
		assert.Equal(t, want, got.Name)
	}
	_, ok := selected(t, "2026-07-28").Negotiate("2025-11-25")
	assert.False(t, ok)
}

func TestUnsupportedListsWhatIsOnOffer(t *testing.T) {
	revisions := selected(t, "2026-07-28", "2025-11-25")
	refusal := revisions.Unsupported(`x"y`, []byte("7"))
	assert.JSONEq(t, `{"supported":["2026-07-28","2025-11-25"],"requested":"x\"y"}`, string(refusal.Data))
	assert.Equal(t, "7", string(refusal.ID))
	assert.Contains(t, revisions.Unsupported("2025-11-25", nil).Message, "needs a session")
}
