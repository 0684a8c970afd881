//go:build linux

// Package pid1 is the sandbox's init process. The supervisor starts the
// running program again as PID 1 of the new namespaces, and this package takes
// over while packages are still being initialised, so that neither the rest of
// them nor main runs. It must import nothing that is slow to initialise.
package pid1

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

func init() {
	if len(os.Args) < 2 || os.Args[1] != spawn.InitFlag {
		return
	}
	// The thread that starts the command has to end afterwards, and Go never
	// ends the main thread. Keeping it here makes sure that it is another.
	runtime.LockOSThread()
	s := &sandbox{conn: protocol.Inherited()}
	s.restrictions = sync.OnceValues(s.prepareRestrictions)
	s.fail(s.run(os.Args[2:]))
}

// sandbox is init's state.
type sandbox struct {
	conn  *protocol.Init
	plan  *plan.Plan
	files []int // the command's descriptors, in the order of Command.Descriptors

	// restrictions does the slow part of confining the command, once. It may run
	// while the mounts are made.
	restrictions func() (restrictions, error)

	// finish holds what to do once every process has ended.
	finish []func()
}

// run returns only if something went wrong.
func (s *sandbox) run(args []string) error {
	watching := watchSignals()
	var err error
	if len(args) == 0 {
		err = s.build()
	} else {
		err = s.resume(args)
	}
	if err != nil {
		return err
	}
	// The command has the same user ID, and must not read or trace init. Any
	// earlier, and the supervisor might not yet have written the ID maps.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl(PR_SET_DUMPABLE)", err)
	}
	// Where Landlock cannot prevent it, the command's first act may be to signal init.
	if hasNamespaces() && s.plan.ABI < landlock.ABIScopes {
		if err := dropFaultHandlers(); err != nil {
			return err
		}
	}
	signals := watching()
	pid, err := s.startCommand()
	if err != nil {
		return err
	}
	s.send(protocol.Event{Started: true})
	if pid == 0 {
		s.send(protocol.Event{Exit: &engine.Exit{}})
		unix.Exit(0)
	}
	exit, err := newJob(s, pid).supervise(signals)
	if err != nil {
		return err
	}
	for _, finish := range s.finish {
		finish()
	}
	s.send(protocol.Event{Exit: &exit})
	unix.Exit(0)
	return nil
}

// build sets up the sandbox while init still has its capabilities.
func (s *sandbox) build() error {
	// What leaked from the supervisor's own parent must not reach the command.
	if err := closeInherited(); err != nil {
		return err
	}
	// The supervisor is still making the plan, and this needs none.
	if hasNamespaces() {
		if err := s.offerProxy(); err != nil {
			return err
		}
	}
	order, files, err := s.conn.Receive()
	if err != nil {
		return fmt.Errorf("receive the plan: %w", err)
	}
	if order.Plan == nil || len(files) != len(order.Plan.Command.Descriptors) {
		return errors.New("receive the plan: unexpected message")
	}
	s.plan, s.files = order.Plan, files
	// bwrap is started in a session of its own.
	if s.plan.Command.Job == engine.JobDetached && s.plan.Engine != plan.Bubblewrap {
		if _, err := unix.Setsid(); err != nil {
			return os.NewSyscallError("setsid", err)
		}
	}
	if !s.mustExecAgain() {
		go func() { _, _ = s.restrictions() }() // startCommand gets the result
	}
	switch {
	case s.plan.Engine == plan.LandlockOnly:
		err = os.NewSyscallError("prctl(PR_SET_CHILD_SUBREAPER)", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	case !hasNamespaces():
		err = errors.New("init is not in a PID namespace of its own")
	case s.plan.Engine == plan.Bubblewrap:
		err = checkTree(s.plan.Tree)
	default:
		err = buildTree(s.plan.Tree)
	}
	if err != nil || !s.actsForCommand() {
		return err
	}
	return s.shed()
}

// send tells the supervisor. Without one there is no reason to go on.
func (s *sandbox) send(e protocol.Event, fds ...int) {
	if s.conn.Send(e, fds...) != nil {
		s.abort()
	}
}

// fail reports an error and ends the sandbox.
func (s *sandbox) fail(err error) {
	failure := protocol.StartError{Message: err.Error()}
	failure.Exec, _ = errors.AsType[*engine.ExecError](err)
	failure.Errno, _ = errors.AsType[syscall.Errno](err)
	s.send(protocol.Event{Failed: &failure})
	s.abort()
}

// abort ends the sandbox. In a PID namespace the kernel does so when init ends.
func (s *sandbox) abort() {
	for !hasNamespaces() && signalAll(unix.SIGKILL) {
		time.Sleep(time.Millisecond)
	}
	unix.Exit(1)
}

func hasNamespaces() bool { return os.Getpid() == 1 }
