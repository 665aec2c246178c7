//go:build interop

package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// inspection is what the Inspector's CLI prints for a method.
type inspection struct {
	Tools   []struct{ Name string }
	Content []struct{ Text string }
}

func inspect(t *testing.T, args ...string) (result inspection, stderr string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*mcptest.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "node", append([]string{"node_modules/.bin/mcp-inspector", "--cli"}, args...)...)
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir()) // it keeps settings there
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	require.NoError(t, ctx.Err(), "%s", &complaints)
	if err == nil {
		require.NoError(t, json.Unmarshal(out, &result), "%s", out)
	}
	return result, complaints.String(), err
}

func TestTheInspectorsCLIWorksInEveryGeneration(t *testing.T) {
	for _, c := range []struct {
		name, path, era, revision string
		mostGETs                  int
	}{
		{"HTTP+SSE", "/sse", "legacy", "2025-11-25", 1},
		{"Streamable", "", "legacy", "2025-11-25", 1},
		{"stateless", "", "modern", "2026-07-28", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			url := startForClients(t)
			run := func(args ...string) (inspection, string, error) {
				proxy := mcptest.NewProxy(t, url)
				result, stderr, err := inspect(t, append([]string{proxy.URL + c.path, "--protocol-era", c.era}, args...)...)
				posts := passedWith(proxy, http.MethodPost)
				require.NotEmpty(t, posts, stderr)
				assert.Equal(t, c.revision, posts[len(posts)-1].Header.Get("Mcp-Protocol-Version"))
				assert.LessOrEqual(t, len(passedWith(proxy, http.MethodGet)), c.mostGETs, "it keeps reconnecting")
				return result, stderr, err
			}
			call := func(tool, args string) string {
				result, stderr, err := run("--method", "tools/call", "--tool-name", tool, "--tool-args-json", args)
				require.NoError(t, err, stderr)
				return result.Content[0].Text
			}

			result, stderr, err := run("--method", "tools/list")
			require.NoError(t, err, stderr)
			assert.Len(t, result.Tools, 5)
			assert.Equal(t, "two\nlines", call("echo", `{"text":"two\nlines"}`))
			assert.Equal(t, "counted 3", call("count", `{"n":3,"interval_ms":100}`))

			// The CLI has no way to ask its user. In a session the server knows that, and answers
			// with an error. Under 2026-07-28 the question is a result, on which the CLI waits for ever.
			if c.era == "modern" {
				return
			}
			_, stderr, err = run("--method", "tools/call", "--tool-name", "confirm")
			assert.Error(t, err)
			assert.Contains(t, stderr, "does not support elicitation")
		})
	}
}

// The CLI shows nothing while a call runs, so the cut is placed by the requests that
// pass. If it fell too early or too late for a busy machine, a slower call follows.
func TestTheInspectorsCLIResumesAStreamableCallThatIsCut(t *testing.T) {
	t.Parallel()
	url := startForClients(t)
	count := func(proxy *mcptest.Proxy, d time.Duration) (inspection, string, error) {
		return inspect(t, proxy.URL, "--method", "tools/call", "--tool-name", "count",
			"--tool-args-json", fmt.Sprintf(`{"n":10,"interval_ms":%d}`, d.Milliseconds()/10))
	}
	rehearsal := mcptest.NewProxy(t, url)
	_, stderr, err := count(rehearsal, 0)
	require.NoError(t, err, stderr)
	requests := len(passedWith(rehearsal, http.MethodPost))

	for d := 2 * time.Second; d <= 8*time.Second; d *= 2 {
		proxy := mcptest.NewProxy(t, url)
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			for ctx.Err() == nil && len(passedWith(proxy, http.MethodPost)) < requests {
				time.Sleep(10 * time.Millisecond)
			}
			time.Sleep(d / 2)
			proxy.Cut()
		}()
		result, stderr, err := count(proxy, d)
		stop()
		for _, get := range passedWith(proxy, http.MethodGet) {
			if strings.Contains(get.Header.Get("Last-Event-ID"), "~") {
				require.NoError(t, err, stderr)
				assert.Equal(t, "counted 10", result.Content[0].Text)
				return
			}
		}
	}
	assert.Fail(t, "the CLI never resumed the call's stream")
}

func passedWith(proxy *mcptest.Proxy, method string) []mcptest.Passage {
	return slices.DeleteFunc(proxy.Passed(), func(p mcptest.Passage) bool { return p.Method != method })
}
