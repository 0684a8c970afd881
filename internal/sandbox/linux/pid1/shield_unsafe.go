//go:build linux

package pid1

import (
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// The command has init's user ID, and must not end or starve it: the guard's
// last checks would not run. For the landlock engine, neighbourRules see to that.

// dropFaultHandlers removes the handlers with which Go ends a program on these
// signals, whoever sent them. The kernel discards what a namespace sends its
// init without a handler. A real fault still ends init, with no stack trace.
func dropFaultHandlers() error {
	const maskSize = 8
	var byDefault [4]uint64 // struct sigaction
	for _, sig := range [...]syscall.Signal{
		unix.SIGILL, unix.SIGTRAP, unix.SIGABRT, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSTKFLT, unix.SIGSYS,
	} {
		_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&byDefault)), 0, maskSize, 0, 0)
		if errno != 0 {
			return os.NewSyscallError("sigaction", errno)
		}
	}
	return nil
}

// limitRule refuses to change init's resource limits, through any of its threads.
func limitRule(server *notify.Server) seccomp.Rule {
	server.Handle(unix.SYS_PRLIMIT64, func(c *notify.Call) notify.Reply {
		id, onlyReads := c.Int(0), c.Args[2] == 0
		switch {
		case onlyReads || inNestedNamespace(c.TID):
			return notify.Continue()
		case id < 0 || unix.Kill(id, 0) == unix.ESRCH: // init's next thread may get this ID
			return notify.Fail(unix.ESRCH)
		case unix.Tgkill(os.Getpid(), id, 0) != unix.ESRCH:
			return notify.Fail(unix.EPERM)
		}
		return notify.Continue()
	})
	return seccomp.Rule{Call: unix.SYS_PRLIMIT64, When: []seccomp.Cond{seccomp.NotEqual(0, 0)}, Action: seccomp.Notify, Why: "may name init"}
}

// inNestedNamespace reports whether a thread has process IDs of its own, of
// which none names init.
func inNestedNamespace(tid int) bool {
	ours, ourErr := os.Readlink("/proc/self/ns/pid")
	theirs, theirErr := os.Readlink("/proc/" + strconv.Itoa(tid) + "/ns/pid")
	return ourErr == nil && theirErr == nil && ours != theirs
}
