//go:build interop

package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// longCall is what a client has seen of one call.
type longCall struct {
	Revision, Text string
	Questions      []string
	Steps          []int
}

func callFromNode(t *testing.T, mode, url, tool, args string) (seen longCall) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*mcptest.Patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "node", "longcalls.mjs", mode, url, tool, args)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s", &stderr)
	require.NoError(t, json.Unmarshal(out, &seen), "%s", out)
	return seen
}

// callFromGo waits for so many steps, since go-sdk may hand them over after the result.
func callFromGo(t *testing.T, url, tool string, steps int) (seen longCall) {
	ctx, cancel := context.WithTimeout(t.Context(), mcptest.Patience)
	defer cancel()
	var mu sync.Mutex
	progress := make(chan int, 100)
	client := mcp.NewClient(&mcp.Implementation{Name: "go-sdk", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			progress <- int(req.Params.Progress)
		},
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			mu.Lock()
			defer mu.Unlock()
			seen.Questions = append(seen.Questions, req.Params.Message)
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": req.Params.Message + " answer"}}, nil
		},
	})
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: url}, nil)
	require.NoError(t, err)
	defer func() { assert.NoError(t, session.Close()) }()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Meta: mcp.Meta{"progressToken": "p"}})
	require.NoError(t, err)
	seen.Revision, seen.Text = session.InitializeResult().ProtocolVersion, result.Content[0].(*mcp.TextContent).Text
	for len(seen.Steps) < steps && ctx.Err() == nil {
		select {
		case step := <-progress:
			seen.Steps = append(seen.Steps, step)
		case <-ctx.Done():
		}
	}
	return seen
}

func TestClientsAnswerBlockingQuestionsInARowAndInParallel(t *testing.T) {
	onOneAndThreeReplicas(t, func(t *testing.T, url string) {
		for tool, steps := range map[string][]int{"ask_in_a_row": {1, 2, 3}, "ask_in_parallel": {1, 2}} {
			want := longCall{Revision: "2026-07-28", Text: "first answer, second answer", Questions: []string{"first", "second"}, Steps: steps}
			for client, seen := range map[string]longCall{
				"go-sdk":     callFromGo(t, url, tool, len(steps)),
				"TypeScript": callFromNode(t, "call", url, tool, "{}"),
			} {
				if tool == "ask_in_parallel" {
					slices.Sort(seen.Questions)
				}
				assert.Equal(t, want, seen, "%s calls %s", client, tool)
			}
		}
	})
}

func TestTheTypeScriptClientAnswersATasksQuestions(t *testing.T) {
	onOneAndThreeReplicas(t, func(t *testing.T, url string) {
		seen := callFromNode(t, "task", url, "multi_input", "{}")
		assert.Equal(t, "first answer, second answer", seen.Text)
		assert.ElementsMatch(t, []string{"first", "second"}, seen.Questions)
	})
}

func passedMethod(proxy *mcptest.Proxy, method string) int {
	return len(slices.DeleteFunc(proxy.Passed(), func(p mcptest.Passage) bool { return p.Header.Get("Mcp-Method") != method }))
}

func TestClientsCompleteATaskAcrossACutConnection(t *testing.T) {
	const args = `{"n":10,"interval_ms":600}`
	for client, count := range map[string]func(t *testing.T, url string) string{
		"TasksClientExtension": func(t *testing.T, url string) string { return callFromNode(t, "task", url, "count", args).Text },
		"Inspector": func(t *testing.T, url string) string {
			result, stderr, err := inspect(t, url, "--protocol-era", "modern", "--method", "tools/call", "--tool-name", "count", "--tool-args-json", args)
			require.NoError(t, err, stderr)
			return result.Content[0].Text
		},
	} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			proxy := mcptest.NewProxy(t, startFull(t, "-tasks", "count").URL)
			pollsAtCut := make(chan int, 1)
			go func() {
				for t.Context().Err() == nil && passedMethod(proxy, "tasks/get") == 0 {
					time.Sleep(10 * time.Millisecond)
				}
				time.Sleep(300 * time.Millisecond) // which is between two polls
				proxy.Cut()
				pollsAtCut <- passedMethod(proxy, "tasks/get")
			}()
			assert.Equal(t, "counted 10", count(t, proxy.URL))
			polls := passedMethod(proxy, "tasks/get")
			require.Positive(t, polls, "the call was no task")
			assert.Greater(t, polls, <-pollsAtCut, "the cut came too late")
			assert.Equal(t, 1, passedMethod(proxy, "tools/call"))
		})
	}
}
