//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/wire"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

// shed leaves all of init with no more right to files than the command may ask
// for, so that a mistake in acting for it cannot reach further. In its own user
// namespace CAP_SYS_PTRACE stays, to read callers that are not dumpable.
//
// Landlock lets a thread look into a process only from the same domain or one
// above it, so all threads have to share one domain. Before Linux 7.0, or with
// cgo, the only way there is to restrict one thread and exec again.
func (s *sandbox) shed() error {
	var tracing capabilities
	if s.plan.Engine == plan.Namespaces {
		tracing = 1 << unix.CAP_SYS_PTRACE
	}
	keep, err := held(tracing | 1<<unix.CAP_SETPCAP)
	if err != nil {
		return err
	}
	if !s.mustExecAgain() && canSignalThreads() {
		header, data := capabilityData(keep)
		_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(data)), 0)
		if errno == 0 {
			return s.restrictInit((*landlock.Ruleset).RestrictProcess)
		} else if errno != unix.ENOTSUP {
			return os.NewSyscallError("capset", errno)
		}
	}
	if err := dropPrivileges(keep & tracing); err != nil {
		return err
	}
	if err := s.restrictInit((*landlock.Ruleset).RestrictThread); err != nil {
		return err
	}
	return fmt.Errorf("start init again without privileges: %w", s.execAgain())
}

// canSignalThreads reports whether the user's queue of real-time signals has
// room. AllThreadsSyscall waits for ever for a thread whose signal was refused.
func canSignalThreads() bool {
	const perThreadSignal, plenty = 33, 1024 // the runtime ignores one that it did not send
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_SIGPENDING, &limit) != nil || limit.Cur < plenty {
		return false
	}
	return unix.Tgkill(unix.Getpid(), unix.Gettid(), perThreadSignal) == nil
}

// mustExecAgain reports whether the kernel is known to leave shed no other way.
func (s *sandbox) mustExecAgain() bool {
	return s.actsForCommand() && s.plan.ABI > 0 && s.plan.ABI < landlock.ABIAllThreads
}

// execAgain passes on the plan and the descriptors, whose numbers become the
// arguments of resume.
func (s *sandbox) execAgain() error {
	fd, err := unix.MemfdCreate("plan", 0)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	saved := os.NewFile(uintptr(fd), "plan")
	defer saved.Close()
	if _, err := saved.WriteAt(wire.Marshal(protocol.Order{Plan: s.plan}), 0); err != nil {
		return err
	}
	args := []string{os.Args[0], spawn.InitFlag}
	for _, fd := range append([]int{spawn.ControlFD, fd}, s.files...) {
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0); err != nil {
			return os.NewSyscallError("fcntl", err)
		}
		args = append(args, strconv.Itoa(fd))
	}
	return syscall.Exec(spawn.Self, args, os.Environ())
}

func (s *sandbox) resume(args []string) error {
	var fds []int
	for _, arg := range args {
		fd, err := strconv.Atoi(arg)
		if err != nil {
			return err
		}
		unix.CloseOnExec(fd)
		fds = append(fds, fd)
	}
	if len(fds) < 2 {
		return errors.New("no saved plan")
	}
	saved := os.NewFile(uintptr(fds[1]), "plan")
	defer saved.Close()
	data, err := io.ReadAll(saved)
	if err != nil {
		return err
	}
	order, err := wire.Unmarshal[protocol.Order](data)
	s.plan, s.files = order.Plan, fds[2:]
	return err
}
