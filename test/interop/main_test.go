//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

var programs mcptest.Programs

func TestMain(m *testing.M) {
	if err := installPackages(); err != nil {
		fmt.Fprintln(os.Stderr, "interop:", err)
		os.Exit(1)
	}
	defer programs.Remove()
	m.Run()
}

// installPackages installs what the lock file names, unless that has been done.
func installPackages() error {
	version, _ := exec.Command("node", "-p", "parseInt(process.versions.node)").Output()
	if major, _ := strconv.Atoi(strings.TrimSpace(string(version))); major < 22 {
		return fmt.Errorf("these tests need Node 22 or later on PATH, and found version %d", major)
	}
	const stamp = "node_modules/.installed-from"
	lock, err := os.ReadFile("package-lock.json")
	if installed, _ := os.ReadFile(stamp); err != nil || bytes.Equal(lock, installed) {
		return err
	}
	if out, err := exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund").CombinedOutput(); err != nil {
		return fmt.Errorf("npm ci: %w\n%s", err, out)
	}
	return os.WriteFile(stamp, lock, 0o600)
}

// start runs one of the module's programs on a free loopback port.
func start(t *testing.T, pkg string, args ...string) *mcptest.Process {
	return mcptest.Start(t, exec.Command(programs.Path(t, pkg), append([]string{"-addr", "127.0.0.1:0"}, args...)...))
}
