package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
)

// The security page advises this for the streams that Terminate cannot reach.
func TestADeadlineFromAuthEndsAStatelessStream(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "deadline"}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}},
	})
	stack, err := middleware.New(gosdk.New(server), middleware.Options{Auth: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
			defer cancel()
			next.ServeHTTP(w, r.WithContext(ctx))
		})
	}})
	require.NoError(t, err)
	host := httptest.NewServer(stack)
	t.Cleanup(func() {
		assert.NoError(t, stack.Shutdown(context.Background()))
		host.Close()
	})

	began := time.Now()
	stream := mcptest.NewClient(t, host.URL).Stateless("1", "subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
	assert.Contains(t, stream.Text(), "notifications/subscriptions/acknowledged") // it reads to the end
	assert.GreaterOrEqual(t, time.Since(began), 2*time.Second, "something else ended the stream")
}
