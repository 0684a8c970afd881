//go:build linux

package posix

import (
	"runtime"
	"syscall"
	"unsafe"
)

// DieOf ends the process by a signal, and returns if it cannot. Go's runtime
// keeps a handler for most signals, so the default is put back behind its back.
func DieOf(sig syscall.Signal) {
	runtime.LockOSThread()
	var defaultAction [4]uint64
	const signalSetSize = 8
	_, _, errno := syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&defaultAction)), 0, signalSetSize, 0, 0)
	if errno != 0 && sig != syscall.SIGKILL {
		return
	}
	// The core file worth having is the command's.
	if _, _, errno = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0); errno == 0 {
		_ = syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), sig)
	}
}
