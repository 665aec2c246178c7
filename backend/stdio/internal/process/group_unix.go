//go:build unix

package process

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate makes the command the leader of a new process group, and keeps its other attributes.
func isolate(cmd *exec.Cmd) {
	var attr syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attr = *cmd.SysProcAttr
	}
	attr.Setpgid, attr.Pgid = !attr.Setsid, 0 // A new session has a new group already.
	dieWithParent(&attr)
	cmd.SysProcAttr = &attr
}

func terminate(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGTERM) }

func kill(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGKILL)
	_ = leader.Kill() // It may have left its group.
}

// isGroupEmpty may be called once the leader has been reaped. It first reaps the members
// that have become our children, as orphans do if this program is a container's process 1.
func isGroupEmpty(group int) bool {
	for {
		if pid, _ := syscall.Wait4(-group, nil, syscall.WNOHANG, nil); pid <= 0 {
			return syscall.Kill(-group, 0) != nil
		}
	}
}
