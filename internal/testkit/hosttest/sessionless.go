package hosttest

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/clienttest"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// Sessionless sends each client's requests in turn to two servers that share nothing.
func Sessionless(t *testing.T, start Start, profiles []clienttest.Profile) {
	a, b := start(t, "-sessionless"), start(t, "-sessionless")
	forEachStreamable(t, profiles, func(t *testing.T, profile clienttest.Profile) {
		proxy := mcptest.NewProxy(t, a.URL, b.URL)
		u := connect(t, profile, proxy.URL)

		tools, err := u.Tools(u.ctx)
		require.NoError(t, err)
		assert.ElementsMatch(t, []string{"announce", "confirm", "count", "echo", "order"}, tools)
		u.requireResult(t, "echo", clienttest.Arguments{Text: "two\nlines"}, "two\nlines")
		u.requireResult(t, "announce", clienttest.Arguments{}, "announced")
		u.requireResult(t, "count", clienttest.Arguments{N: 3, IntervalMS: 1}, "counted 3")
		for want := 1; want <= 3; want++ {
			select {
			case step := <-u.steps:
				assert.Equal(t, want, step)
			case <-u.ctx.Done():
				require.FailNow(t, "progress is missing")
			}
		}

		// The older revisions would need a request to the client, so the call fails and does not hang.
		text, err := u.Call(u.ctx, "confirm", clienttest.Arguments{})
		t.Logf("confirm: %q, %v", text, err)
		require.NoError(t, u.ctx.Err())
		assert.Equal(t, profile.Revision == statelessRevision, text == "decline")
		u.requireResult(t, "echo", clienttest.Arguments{Text: "still here"}, "still here")

		gets := 0
		for _, passage := range proxy.Passed() {
			assert.Empty(t, passage.Header.Get("Mcp-Session-Id"))
			if passage.Method == http.MethodGet {
				gets++
				assert.Equal(t, http.StatusMethodNotAllowed, passage.Status)
			}
		}
		assert.LessOrEqual(t, gets, 1, "the client keeps asking for a stream")
	})
}
