//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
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

// dropRights leaves all of init with no more right to files than the command may ask
// for, so that a mistake in acting for it cannot reach further. In its own user
// namespace CAP_SYS_PTRACE stays, to read callers that are not dumpable.
//
// Landlock lets a thread look into a process only from the same domain or one
// above it, so all threads have to share one domain. Before Linux 7.0, or with
// cgo, the only way there is to restrict one thread and exec again.
func (s *sandbox) dropRights() error {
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
			_, err := s.restrictInit((*landlock.Ruleset).RestrictProcess)
			return err
		} else if errno != unix.ENOTSUP {
			return os.NewSyscallError("capset", errno)
		}
	}
	if err := dropPrivileges(keep & tracing); err != nil {
		return err
	}
	kept, err := s.restrictInit((*landlock.Ruleset).RestrictThread)
	if err != nil {
		return err
	}
	return fmt.Errorf("start init again without privileges: %w", s.execAgain(kept))
}

// canSignalThreads reports whether the user's queue of real-time signals has
// room. AllThreadsSyscall waits for ever for a thread whose signal was refused.
func canSignalThreads() bool {
	// The runtime ignores this signal. The one that AllThreadsSyscall sends would crash
	// a program that is linked with glibc, which takes it for its own.
	const realTimeSignal, plenty = 63, 1024
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_SIGPENDING, &limit) != nil || limit.Cur < plenty {
		return false
	}
	return unix.Tgkill(unix.Getpid(), unix.Gettid(), realTimeSignal) == nil
}

// mustExecAgain reports whether the kernel is known to leave dropRights no other way.
func (s *sandbox) mustExecAgain() bool {
	return s.actsForCommand() && s.plan.ABI > 0 && s.plan.ABI < landlock.ABIAllThreads
}

// saved is what init passes to itself across an exec.
type saved struct {
	Open, First           protocol.Order
	OpenFiles, FirstFiles []int
}

// execAgain passes on the orders in a file, whose descriptor becomes the argument
// of resume.
func (s *sandbox) execAgain(kept []int) error {
	fd, err := unix.MemfdCreate("plan", 0)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "plan")
	defer file.Close()
	if _, err := file.WriteAt(wire.Marshal(saved{s.open.Order, s.first.Order, s.open.fds, s.first.fds}), 0); err != nil {
		return err
	}
	for _, fd := range slices.Concat([]int{spawn.ControlFD}, s.open.fds, s.first.fds, kept) {
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0); err != nil {
			return os.NewSyscallError("fcntl", err)
		}
	}
	return syscall.Exec(spawn.Self, []string{os.Args[0], spawn.InitFlag, strconv.Itoa(fd)}, os.Environ())
}

func (s *sandbox) resume(args []string) error {
	fd, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "plan")
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	state, err := wire.Unmarshal[saved](data)
	if err != nil || state.Open.Open == nil {
		return errors.Join(errors.New("no saved plan"), err)
	}
	s.open, s.first = received{state.Open, state.OpenFiles}, received{state.First, state.FirstFiles}
	s.plan = &s.open.Open.Plan
	return closeInherited()
}
