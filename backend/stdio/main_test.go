package stdio_test

import (
	"context"
	"os"
	"os/exec"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/backendtest"
	"github.com/mcpsse/mcpsse/backend/stdio"
	"github.com/mcpsse/mcpsse/internal/testkit/contractserver"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "contract" {
		_ = contractserver.New().Run(context.Background(), &mcp.StdioTransport{})
		return
	}
	goleak.VerifyTestMain(m)
}

func TestTheBackendContract(t *testing.T) {
	backendtest.Run(t, func(t *testing.T) backend.Handler {
		b, err := stdio.New(t.Context(), func(*backend.Caller) *exec.Cmd { return exec.Command(os.Args[0], "contract") }, stdio.Options{})
		require.NoError(t, err)
		return b
	})
}
