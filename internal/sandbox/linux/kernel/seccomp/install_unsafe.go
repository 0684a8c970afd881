//go:build linux

package seccomp

import (
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Install puts the filter on the calling thread, which must be locked and have
// no_new_privs set, and on all that it starts.
func (p Program) Install() error {
	_, err := p.install(0)
	return err
}

// Listen is Install for a filter with Notify rules. It returns the descriptor
// on which the stopped calls arrive.
func (p Program) Listen() (int, error) {
	if HasKillableWait() {
		return p.install(killableListener)
	}
	return p.install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
}

const killableListener = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV

// limits is set by the linker for a test build, like the one in package linux.
var limits string

// HasKillableWait reports whether only a fatal signal can interrupt a call that
// has been received, which is so from Linux 5.19.
func HasKillableWait() bool {
	// The kernel checks the flags before it finds that there is no program.
	_, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, killableListener, 0)
	return errno != unix.EINVAL && !strings.Contains(limits, "killable=off")
}

func (p Program) install(flags uintptr) (int, error) {
	// bpf.RawInstruction has the layout of struct sock_filter.
	prog := unix.SockFprog{Len: uint16(len(p)), Filter: (*unix.SockFilter)(unsafe.Pointer(&p[0]))}
	// Without SPEC_ALLOW, kernels before 5.16 slow a filtered process down with
	// mitigations that protect it and not the host.
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		flags|unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&prog)))
	if errno != 0 {
		return -1, os.NewSyscallError("seccomp", errno)
	}
	return int(fd), nil
}
