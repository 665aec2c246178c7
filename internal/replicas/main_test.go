package replicas

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/internal/mcptest"
)

var programs mcptest.Programs

func TestMain(m *testing.M) {
	if addr := os.Getenv(redisVariable); addr != "" {
		fmt.Fprintln(os.Stderr, serveReplica(addr))
		os.Exit(1)
	}
	// These tests mostly wait for leases to lapse, so all should run at once, however few the cores.
	if err := flag.Set("test.parallel", "64"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(removePrograms{m})
}

type removePrograms struct{ *testing.M }

func (m removePrograms) Run() int {
	defer programs.Remove()
	return m.M.Run()
}
