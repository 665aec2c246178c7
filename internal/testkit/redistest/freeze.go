//go:build unix

package redistest

import "syscall"

// Freeze suspends the server, whose connections stay open and silent.
func (s *Server) Freeze() {
	s.frozen.Store(true)
	s.Signal(syscall.SIGSTOP)
}

// Thaw lets a frozen server go on.
func (s *Server) Thaw() {
	s.Signal(syscall.SIGCONT)
	s.frozen.Store(false)
}
