package process

import "syscall"

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// tieGroupToParent has the kernel kill a whole group when this program dies. Pdeathsig reaches
// only the leader, which is often a launcher such as npx and not the server.
//
// It opens a pipe whose ends both ask for SIGKILL to the group in place of SIGIO. Nothing is
// written to it, so its only event is that one end closes: in untie, or when this program dies.
// If that cannot be set up, Pdeathsig still holds.
func tieGroupToParent(group int) (untie func()) {
	var ends [2]int
	if syscall.Pipe2(ends[:], syscall.O_CLOEXEC) != nil {
		return func() {}
	}
	for _, fd := range ends {
		_ = fcntl(fd, syscall.F_SETOWN, -group) && fcntl(fd, syscall.F_SETSIG, int(syscall.SIGKILL)) && fcntl(fd, syscall.F_SETFL, syscall.O_ASYNC)
	}
	return func() { _, _ = syscall.Close(ends[0]), syscall.Close(ends[1]) }
}

func fcntl(fd, command, arg int) (ok bool) {
	_, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), uintptr(command), uintptr(arg))
	return errno == 0
}
