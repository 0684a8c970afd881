//go:build linux

package posix

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// DieOf ends the process by a signal, and returns if it cannot. Go's runtime
// keeps a handler for most signals, so the default is put back behind its back.
func DieOf(sig syscall.Signal) {
	runtime.LockOSThread()
	var defaultAction [4]uint64
	const signalSetSize = 8
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&defaultAction)), 0, signalSetSize, 0, 0)
	// The core file worth having is the command's.
	if (errno == 0 || sig == unix.SIGKILL) && unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) == nil {
		_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), sig)
	}
}
