package bearer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAChallengeHasOnlyWhatIsKnown(t *testing.T) {
	assert.Equal(t, "Bearer", Challenge(t.Context(), "", "", nil))
	ctx := WithMetadataURL(t.Context(), new("https://example.com/meta"))
	assert.Equal(t, `Bearer resource_metadata="https://example.com/meta"`, Challenge(ctx, "", "", nil))
	assert.Equal(t, `Bearer error="insufficient_scope", scope="a b:c", resource_metadata="https://example.com/meta", error_description="ask"`,
		Challenge(ctx, "insufficient_scope", "ask", []string{"a", "b:c"}))
}

func TestAValueCannotLeaveItsQuotes(t *testing.T) {
	assert.Equal(t, `Bearer error_description="tool 'caf?'???"`, Challenge(t.Context(), "", "tool \"café\"\r\n\\", nil))
}

func TestAScopeIsOneQuotableWord(t *testing.T) {
	for name, valid := range map[string]bool{"crm:write": true, "https://example.com/a.b": true, "": false, "a b": false, `a"`: false, "é": false} {
		assert.Equal(t, valid, ValidScope(name), name)
	}
}
