package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// javaLine matches the lines that the official Java client (2.0.1) accepts. Any other
// fails its stream, and it cuts a line short at a Unicode line separator.
const javaLine = `^((data|id|event)?:[^\r\x{85}\x{2028}\x{2029}]*)?$`

// readAsJava checks each line of a stream, up to the block that holds last.
func readAsJava(t *testing.T, stream *mcptest.Response, last string) {
	t.Helper()
	require.Equal(t, "text/event-stream", stream.Header.Get("Content-Type"))
	for raw := ""; !strings.Contains(raw, last); {
		raw = stream.Block().Raw
		for line := range strings.SplitSeq(raw, "\n") {
			assert.Regexp(t, javaLine, line)
		}
	}
}

func TestOrdinaryStreamsHoldOnlyLinesThatTheJavaClientAccepts(t *testing.T) {
	t.Parallel()
	const keepAlive = ":\n\n"
	client := mcptest.NewClient(t, startFull(t, "-keepalive", "50ms").URL)
	sessionless := client.At(startFull(t, "-keepalive", "50ms", "-sessionless").URL)
	params := strings.Replace(countParams(2, 200), `"p"`, "\"a\u0085b\u2028c\"", 1) // progress repeats the token
	call := mcptest.Request("1", "tools/call", params)
	requireWholeCall := func(t *testing.T, stream *mcptest.Response) {
		readAsJava(t, stream, "counted 2")
		assert.Empty(t, stream.Text())
	}

	for _, revision := range []string{"2025-03-26", "2025-06-18", "2025-11-25"} {
		t.Run(revision, func(t *testing.T) {
			session := client.Session(revision)
			listening := session.Get()
			first := session.Post(call)
			readAsJava(t, first, "notifications/progress")
			resumeAt := first.LastID
			requireWholeCall(t, first)
			requireWholeCall(t, session.Resume(resumeAt))
			requireWholeCall(t, sessionless.With("Mcp-Protocol-Version", revision).Post(call))

			session.Post(mcptest.Request("2", "tools/call", `{"name":"announce"}`)).Reply()
			readAsJava(t, listening, "list_changed")
			readAsJava(t, listening, keepAlive)
		})
	}
	t.Run("HTTP+SSE", func(t *testing.T) {
		stream := client.Get()
		readAsJava(t, stream, "event: endpoint")
		session := client.With("Mcp-Session-Id", stream.Header.Get("Mcp-Session-Id"))
		session.Post(mcptest.Initialize(getFirstRevision))
		readAsJava(t, stream, "serverInfo")
		require.Equal(t, http.StatusAccepted, session.Post(call).StatusCode)
		readAsJava(t, stream, "counted 2")
	})
}
