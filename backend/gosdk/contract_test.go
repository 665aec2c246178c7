package gosdk_test

import (
	"testing"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/backendtest"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/contractserver"
)

func TestTheBackendContract(t *testing.T) {
	backendtest.Run(t, func(*testing.T) backend.Handler { return gosdk.New(contractserver.New()) })
}
