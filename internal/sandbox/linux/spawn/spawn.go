//go:build linux

// Package spawn starts the sandbox's init process. It imports nothing that is
// initialised after package syscall, so that package early can use it first thing.
package spawn

import (
	"runtime"
	"sync"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/threads"
)

const (
	// InitFlag makes the program act as init when it is the first argument.
	InitFlag = "--deadbolt-sandbox-init"

	// ControlFD is init's end of the socket pair.
	ControlFD = 3

	// Self is the running program, even if its file has been replaced.
	Self = "/proc/self/exe"
)

// Launch is how to start init, or the program that starts it.
type Launch struct {
	Path  string
	Args  []string
	Files []uintptr // from descriptor 4 on
	Sys   syscall.SysProcAttr

	// Deaf starts the program with signals blocked, so that a Ctrl-C meant
	// for the command does not end it, and with it the sandbox.
	Deaf bool
}

// Init returns the launch of this program as init.
func Init() Launch { return Launch{Path: Self, Args: []string{"deadbolt-init", InitFlag}} }

// Child is a started launch. The caller closes both descriptors.
type Child struct {
	PID     int
	Control int // the supervisor's end of the socket pair
	Output  int // reads the child's standard error

	Ended  chan struct{}      // closed once it has been reaped
	Status syscall.WaitStatus // valid then

	reaping sync.Mutex // keeps Kill from hitting a reused process ID
}

// Start runs l with an empty environment.
func (l Launch) Start() (*Child, error) {
	null, err := syscall.Open("/dev/null", syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(null)
	control, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(control[1])
	// Nobody reads until the child has ended, so a full pipe must not block it.
	var output [2]int
	if err := syscall.Pipe2(output[:], syscall.O_CLOEXEC|syscall.O_NONBLOCK); err != nil {
		syscall.Close(control[0])
		return nil, err
	}
	defer syscall.Close(output[1])

	attr := &syscall.ProcAttr{Sys: &l.Sys, Files: append([]uintptr{uintptr(null), uintptr(null), uintptr(output[1]), uintptr(control[1])}, l.Files...)}
	c := &Child{Control: control[0], Output: output[0], Ended: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent whose death sends Pdeathsig is this thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var err error
		threads.WithSlack(func() { c.PID, err = l.forkExec(attr) })
		if started <- err; err == nil {
			c.reap()
		}
	}()
	if err := <-started; err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (l Launch) forkExec(attr *syscall.ProcAttr) (int, error) {
	if l.Deaf {
		saved, err := setSignalMask(^uint64(1<<(syscall.SIGCHLD-1) | 1<<(syscall.SIGURG-1)))
		if err != nil {
			return 0, err
		}
		defer func() { _, _ = setSignalMask(saved) }() // the same call has just worked
	}
	return syscall.ForkExec(l.Path, l.Args, attr)
}

func (c *Child) reap() {
	awaitExit(c.PID)
	c.reaping.Lock()
	defer c.reaping.Unlock()
	_, _ = syscall.Wait4(c.PID, &c.Status, syscall.WNOHANG, nil) // fails only if the program ignores SIGCHLD
	close(c.Ended)
}

// Kill ends the child, unless it has ended.
func (c *Child) Kill() {
	c.reaping.Lock()
	defer c.reaping.Unlock()
	select {
	case <-c.Ended:
	default:
		_ = syscall.Kill(c.PID, syscall.SIGKILL) // our own child, not yet reaped
	}
}

func (c *Child) discard() {
	c.Kill()
	<-c.Ended
	c.close()
}

func (c *Child) close() {
	syscall.Close(c.Control)
	syscall.Close(c.Output)
}
