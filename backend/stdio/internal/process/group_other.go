//go:build !unix

package process

import (
	"os"
	"os/exec"
)

// Without process groups and signals, only the process itself can be ended, and only by force.

func isolate(*exec.Cmd) {}

func terminate(leader *os.Process) { kill(leader) }

func kill(leader *os.Process) { _ = leader.Kill() }

func isGroupEmpty(int) bool { return true }

func tieGroupToParent(int) (untie func()) { return func() {} }
