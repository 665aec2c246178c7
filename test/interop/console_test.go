//go:build interop

package interop

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// consoleView is what console.mjs saw. Each scenario fills in its own part.
type consoleView struct {
	Requests, Faults, Results, Kinds, Disabled []string
	Question, Problem, About                   string
	Elements, BeforeCut                        int
	Bar                                        float64
	Progress                                   []struct {
		Step     int
		ID       string
		Replayed bool
	}
}

// inConsole runs a scenario of console.mjs, in which the page must keep to its origin and its policy.
func inConsole(t *testing.T, server *mcptest.Process, args ...string) consoleView {
	t.Helper()
	root := strings.TrimSuffix(server.URL, "mcp")
	seen := playwright[consoleView](t, append([]string{"console.mjs", root}, args...))

	assert.Empty(t, seen.Faults)
	assert.Contains(t, seen.Requests, server.URL)
	for _, url := range seen.Requests {
		assert.True(t, strings.HasPrefix(url, root), "a request left the origin: %s", url)
	}
	return seen
}

func TestConsoleCallsEveryToolInEveryGeneration(t *testing.T) {
	const markup = `<img src="/x" onerror="alert(1)"><b>bold</b> &amp;`
	server := start(t, "examples/full", "-keepalive", "300ms")
	for revision, kind := range map[string]string{"2024-11-05": "endpoint", "2025-11-25": "priming", "2026-07-28": "JSON"} {
		t.Run(revision, func(t *testing.T) {
			seen := inConsole(t, server, "tools", revision, markup)

			assert.Equal(t, []string{markup, "counted 3", "accept", "decline", "announced"}, seen.Results)
			assert.Zero(t, seen.Elements, "markup stays text")
			assert.Equal(t, "Go ahead?", seen.Question)
			assert.Equal(t, 1.0, seen.Bar)
			assert.Subset(t, seen.Kinds, []string{kind, "message", "keep-alive"})
			assert.NotContains(t, seen.Kinds, "replayed")
			assert.NotContains(t, seen.Kinds, "error")
		})
	}
}

func TestConsoleResumesACutCountAndEndsTheSession(t *testing.T) {
	server := start(t, "examples/full")
	for _, revision := range []string{"2024-11-05", "2025-11-25"} {
		t.Run(revision, func(t *testing.T) {
			seen := inConsole(t, server, "resume", revision)

			assert.Equal(t, []string{"counted 12"}, seen.Results)
			var steps []int
			var replayed []bool
			for _, event := range seen.Progress {
				assert.Regexp(t, `^session_.+_\d+$`, event.ID)
				steps, replayed = append(steps, event.Step), append(replayed, event.Replayed)
			}
			assert.Equal(t, []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, steps)
			assert.Equal(t, seen.BeforeCut, slices.Index(replayed, true), "the replay begins at the cut")
			assert.Equal(t, []bool{false, true, false}, slices.Compact(replayed), "live, replayed, and live again")
			assert.Regexp(t, `^HTTP 404: .*session`, seen.Problem)
		})
	}
}

func TestConsoleSaysWhyAStatelessCallCannotBeResumed(t *testing.T) {
	for revision, args := range map[string][]string{"2026-07-28": nil, "2025-11-25": {"-sessionless"}} {
		t.Run(revision, func(t *testing.T) {
			seen := inConsole(t, startFull(t, args...), "cut", revision)

			assert.Subset(t, seen.Disabled, []string{"Resume", "End session"})
			assert.Contains(t, seen.About, "no sessions and no event ids")
			assert.Equal(t, []string{"Hello"}, seen.Results, "it connects again")
		})
	}
}

func TestConsoleShowsARefusal(t *testing.T) {
	server := start(t, "examples/full", "-allow-origin", newWebsite(t).origin)
	assert.Regexp(t, `^HTTP 403: .*AllowedOrigins`, inConsole(t, server, "refused", "2025-11-25").Problem)
}
