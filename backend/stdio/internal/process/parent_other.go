//go:build unix && !linux

package process

import "syscall"

// Here a child learns of its parent's death only from the end of its input.

func dieWithParent(*syscall.SysProcAttr) {}

func tieGroupToParent(int) (untie func()) { return func() {} }
