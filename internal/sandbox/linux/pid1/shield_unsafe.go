//go:build linux

package pid1

import (
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// The command has init's user ID, and must not end or starve it: the guard's
// last checks would not run. For the landlock engine, neighbourRules see to that.

// shield keeps commands from reading or tracing this process, and if they can
// signal it, from crashing it. Any earlier than the first order, and the supervisor
// might not yet have written the ID maps.
func shield(signalled bool) error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl(PR_SET_DUMPABLE)", err)
	}
	if signalled && isPID1() {
		return dropFaultHandlers()
	}
	return nil
}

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
func (s *sandbox) limitRule(server *notify.Server) seccomp.Rule {
	server.Handle(unix.SYS_PRLIMIT64, func(c *notify.Call) notify.Reply {
		id, onlyReads := c.Int(0), c.Args[2] == 0
		switch {
		case onlyReads || inNestedNamespace(c.TID):
			return notify.Continue()
		case id < 0 || unix.Kill(id, 0) == unix.ESRCH: // init's next thread may get this ID
			return notify.Fail(unix.ESRCH)
		case s.isInit(id):
			return notify.Fail(unix.EPERM)
		}
		return notify.Continue()
	})
	return seccomp.Rule{Call: unix.SYS_PRLIMIT64, When: []seccomp.Cond{seccomp.NotEqual(0, 0)}, Action: seccomp.Notify, Why: "may name init"}
}

// isInit reports whether a thread is one of deadbolt's own. Under a keeper, each
// init adopts its own orphans, so only an init has the keeper for a parent.
func (s *sandbox) isInit(id int) bool {
	if !s.plan.Kept {
		return unix.Tgkill(os.Getpid(), id, 0) != unix.ESRCH
	}
	t, exists := proctree.Get(id)
	return exists && t.Parent <= 1
}

// inNestedNamespace reports whether a thread has process IDs of its own, of
// which none names init.
func inNestedNamespace(tid int) bool {
	ours, ourErr := os.Readlink("/proc/self/ns/pid")
	theirs, theirErr := os.Readlink("/proc/" + strconv.Itoa(tid) + "/ns/pid")
	return ourErr == nil && theirErr == nil && ours != theirs
}
