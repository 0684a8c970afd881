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

	"github.com/deadbolt-sandbox/deadbolt/internal/base/threads"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

func init() {
	if len(os.Args) > 2 && os.Args[1] == leaderFlag {
		lead(os.Args[2], os.Args[3:])
	}
	if len(os.Args) < 2 || os.Args[1] != spawn.InitFlag {
		return
	}
	// The thread that starts commands may have to end afterwards, and Go never
	// ends the main thread. Keeping it here makes sure that it is another.
	runtime.LockOSThread()
	s := &sandbox{conn: protocol.Inherited(), commands: map[protocol.CommandID]*command{}}
	s.restrictions = sync.OnceValues(s.prepareRestrictions)
	s.fail(s.run(os.Args[2:]))
}

// sandbox is init's state. What has no lock belongs to the main goroutine.
type sandbox struct {
	conn *protocol.Init
	plan *plan.Plan

	// open built the sandbox. first is the only command of one that does not last,
	// whose descriptors shape its Landlock domain.
	open, first received

	// restrictions does the slow part of confining the commands, once. It may run
	// while the mounts are made.
	restrictions func() (restrictions, error)
	starter      starter

	mu       sync.RWMutex // held by the main goroutine to change these two
	commands map[protocol.CommandID]*command
	latest   *command

	childChanged chan os.Signal
	timers       chan func() // run by the main goroutine
	closing      bool
	frozen       *freezer
	publishAll   func()      // nil without the gateway
	watch        *time.Timer // for the next look at the commands' resources

	begin []func() // before each command of a session

	// What to do when the sandbox ends, when a command does, and when the last of
	// a command's processes does.
	finish, settle []func()
	forget         []func(protocol.CommandID)
}

// received is an order with its descriptors.
type received struct {
	protocol.Order
	fds []int
}

func (s *sandbox) receive() (r received, err error) {
	r.Order, r.fds, err = s.conn.Receive()
	return r, err
}

// run returns only if something went wrong.
func (s *sandbox) run(args []string) error {
	watching := s.watchSignals()
	var err error
	if len(args) == 0 {
		err = s.build(watching)
	} else {
		err = s.resume(args)
	}
	if err != nil {
		return err
	}
	// A command's first act may be to signal init. Landlock prevents that only if
	// it has scopes, and the thread that started the command has gone.
	if err := shield(s.plan.Lasting || s.plan.ABI < landlock.ABIScopes); err != nil {
		return err
	}
	if s.plan.Lasting {
		if err := reserveThreads(); err != nil {
			return err
		}
	}
	return s.supervise(watching())
}

// reserveThreads lets a session outlive a command that uses up the user's processes.
func reserveThreads() error {
	const running, blocked = 2, 8
	return threads.ReserveIfScarce(running, blocked)
}

// build sets up the sandbox while init still has its capabilities.
func (s *sandbox) build(watching func() <-chan os.Signal) (err error) {
	// What leaked from the supervisor's own parent must not reach the command.
	if err := closeInherited(); err != nil {
		return err
	}
	// The supervisor is still making the plan, and this needs none.
	if isPID1() {
		if err := s.offerProxy(); err != nil {
			return err
		}
	}
	if s.open, err = s.receive(); err != nil {
		return fmt.Errorf("receive the plan: %w", err)
	}
	if s.open.Keep != nil && isPID1() {
		watching()
		return s.keep(s.open.Keep.FirstPID)
	}
	if s.open.Open == nil || len(s.open.fds) != len(s.open.Open.Shared) {
		return errors.New("receive the plan: unexpected message")
	}
	if s.plan = &s.open.Open.Plan; !s.plan.Lasting {
		if s.first, err = s.receive(); err != nil {
			return fmt.Errorf("receive the command: %w", err)
		}
	}
	// bwrap is started in a session of its own.
	if s.plan.Job == engine.JobDetached && s.plan.Engine != plan.Bubblewrap {
		if _, err := unix.Setsid(); err != nil {
			return os.NewSyscallError("setsid", err)
		}
	}
	if isPID1() && s.plan.Engine == plan.Namespaces {
		startPIDsAt(s.plan.FirstPID)
	}
	if !s.mustExecAgain() {
		go func() { _, _ = s.restrictions() }() // the first command gets the result
	}
	switch {
	case s.plan.Engine == plan.LandlockOnly || s.plan.Kept && os.Getppid() == 1:
		err = os.NewSyscallError("prctl(PR_SET_CHILD_SUBREAPER)", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	case !isPID1():
		err = errors.New("init is not in a PID namespace of its own")
	case s.plan.Engine == plan.Bubblewrap:
		err = checkTree(s.plan.Tree)
	default:
		var scratch *scratch
		if scratch, err = buildTree(s.plan.Tree, ""); err == nil {
			scratch.close()
		}
	}
	if err != nil || !s.actsForCommand() {
		return err
	}
	return s.dropRights()
}

// shared returns a descriptor that came with the plan, or -1.
func (s *sandbox) shared(name protocol.Shared) int {
	for i, sent := range s.open.Open.Shared {
		if sent == name {
			return s.open.fds[i]
		}
	}
	return -1
}

// send tells the supervisor. Without one there is no reason to go on.
func (s *sandbox) send(e protocol.Event, fds ...int) {
	if s.conn.Send(e, fds...) != nil {
		s.abort()
	}
}

// failure describes an error to the supervisor.
func failure(err error) *protocol.StartError {
	if err == nil {
		return nil
	}
	f := protocol.StartError{Message: err.Error()}
	if overlay, ok := errors.AsType[*plan.OverlayError](err); ok {
		f.Message, f.Overlay = overlay.Err.Error(), true
	}
	f.Exec, _ = errors.AsType[*engine.ExecError](err)
	f.Errno, _ = errors.AsType[syscall.Errno](err)
	return &f
}

// fail reports an error and ends the sandbox.
func (s *sandbox) fail(err error) {
	s.send(protocol.Event{Failed: failure(err)})
	s.abort()
}

// aborted is the status of an init that has failed, and left no process behind.
const aborted = 1

// abort ends the sandbox. For PID 1 the kernel does so.
func (s *sandbox) abort() {
	for !isPID1() && signalAll(unix.SIGKILL) {
		time.Sleep(time.Millisecond)
	}
	unix.Exit(aborted)
}

func isPID1() bool { return os.Getpid() == 1 }

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
