package roundtrip_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"

	mcpgotypes "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/backend/mcpgo"
	"github.com/mcpsse/mcpsse/backend/stdio"
	kit "github.com/mcpsse/mcpsse/internal/testkit/longcalltest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/roundtrip"
)

func TestAToolOfMCPGoAsks(t *testing.T) {
	t.Parallel()
	s := server.NewMCPServer("test", "1", server.WithElicitation())
	s.AddTool(mcpgotypes.NewTool("twice"), func(ctx context.Context, _ mcpgotypes.CallToolRequest) (*mcpgotypes.CallToolResult, error) {
		answer, err := s.RequestElicitation(ctx, mcpgotypes.ElicitationRequest{
			Params: mcpgotypes.ElicitationParams{Message: "first", RequestedSchema: json.RawMessage(`{"type":"object"}`)},
		})
		if err != nil {
			return nil, err
		}
		return mcpgotypes.NewToolResultText(fmt.Sprint(answer.Content)), nil
	})
	r := kit.Serve(t, mcpgo.New(s), middleware.Options{}, plugin(t, roundtrip.Options{}))
	round := r.Call("twice")
	require.Equal(t, "input_required", round.ResultType, round.Message)
	assert.Equal(t, "map[text:first!]", r.Retry("twice", round).Text())
}

func TestAToolOfAChildProcessAsks(t *testing.T) {
	t.Parallel()
	b, err := stdio.New(t.Context(), func(*backend.Caller) *exec.Cmd { return exec.Command(os.Args[0], "child") }, stdio.Options{})
	require.NoError(t, err)
	r := kit.Serve(t, b, middleware.Options{}, plugin(t, roundtrip.Options{}))
	assert.Equal(t, "first! second!", r.Retry("twice", r.Retry("twice", r.Call("twice"))).Text())
}

// withoutSessions is a backend that speaks only the newest revision.
type withoutSessions struct{ backend.Handler }

func (withoutSessions) Revisions() []string { return []string{"2026-07-28"} }

func TestANativeQuestionIsAskedWithOrWithoutASession(t *testing.T) {
	t.Parallel()
	for _, b := range []backend.Handler{gosdk.New(kit.NewServer().Server), withoutSessions{gosdk.New(kit.NewServer().Server)}} {
		r := kit.Serve(t, b, middleware.Options{}, plugin(t, roundtrip.Options{}))
		assert.Equal(t, "state native!", r.Retry("native", r.Call("native")).Text())
		assert.Equal(t, -32021, r.Having(`{}`).Call("native").Code)
	}
}
