package mcpgo_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/mcpgo"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
)

const revision = "2025-11-25"

// serve puts a server behind the default stack, and returns a client of that.
func serve(t *testing.T, s *server.MCPServer) *mcptest.Client {
	return serveWith(t, mcpgo.New(s), middleware.Options{})
}

func serveWith(t *testing.T, b backend.Handler, options middleware.Options) *mcptest.Client {
	stack, err := middleware.New(b, options)
	require.NoError(t, err)
	endpoint := httptest.NewServer(stack)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), mcptest.Patience)
		defer cancel()
		assert.NoError(t, stack.Shutdown(ctx))
		endpoint.Close()
	})
	return mcptest.NewClient(t, endpoint.URL)
}

func toolParams(name, arguments string) string {
	return fmt.Sprintf(`{"name":%q,"arguments":%s,"_meta":{"progressToken":"p"}}`, name, arguments)
}

func callTool(client *mcptest.Client, name, arguments string) *mcptest.Response {
	return client.Post(mcptest.Request("1", "tools/call", toolParams(name, arguments)))
}

func textOf(t *testing.T, reply mcptest.Message) string {
	t.Helper()
	require.Nil(t, reply.Error)
	var result struct{ Content []struct{ Text string } }
	require.NoError(t, json.Unmarshal(reply.Result, &result))
	require.Len(t, result.Content, 1)
	return result.Content[0].Text
}

func answer(client *mcptest.Client, question mcptest.Message, result string) {
	client.Post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, question.ID, result))
}

func receive[T any](t *testing.T, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(mcptest.Patience):
		require.FailNow(t, "nothing has come")
	}
	return value
}
