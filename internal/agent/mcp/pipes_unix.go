//go:build unix

package mcp

import (
	"os"
	"syscall"
)

// readWaiting reads without waiting, whatever the deadline.
func readWaiting(pipe *os.File, into []byte) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), into) }) // negative if nothing waits
	}
	return max(n, 0)
}
