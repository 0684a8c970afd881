//go:build linux

package spawn

import (
	"syscall"
	"unsafe"
)

// These are in x/sys/unix too, which is initialised too late for this package.

func setSignalMask(mask uint64) (previous uint64, err error) {
	const set = 2 // SIG_SETMASK
	_, _, errno := syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, set,
		uintptr(unsafe.Pointer(&mask)), uintptr(unsafe.Pointer(&previous)), unsafe.Sizeof(mask), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return previous, nil
}

// awaitExit returns when the child has ended, and leaves it to be reaped.
func awaitExit(pid int) {
	const byPID = 1
	for errno := syscall.EINTR; errno == syscall.EINTR; {
		_, _, errno = syscall.Syscall6(syscall.SYS_WAITID, byPID, uintptr(pid), 0, syscall.WEXITED|syscall.WNOWAIT, 0, 0)
	}
}

// effectiveCapabilities returns the first 32 of them.
func effectiveCapabilities() uint32 {
	header := [2]uint32{0x20080522, 0} // version 3, this thread
	var data [6]uint32
	if _, _, errno := syscall.RawSyscall(syscall.SYS_CAPGET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&data)), 0); errno != 0 {
		return 0
	}
	return data[0]
}

// ReadSmall returns the start of a file under /proc, or nothing.
func ReadSmall(path string) []byte {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	text := make([]byte, 1024)
	n, _ := syscall.Read(fd, text) // negative on failure
	return text[:max(n, 0)]
}
