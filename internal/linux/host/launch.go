//go:build linux

package host

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// launch is how to start init, or the program that starts it.
type launch struct {
	path  string
	args  []string
	files []*os.File // from descriptor 4 on
	sys   syscall.SysProcAttr

	// deaf starts the program with signals blocked, so that a Ctrl-C meant
	// for the command does not end it, and with it the sandbox.
	deaf bool

	outlives bool // it is not killed when the supervisor dies
}

// child is a started launch.
type child struct {
	pid    int
	output *os.File // its standard error

	reaping sync.Mutex // keeps kill from hitting a reused process ID
	status  unix.WaitStatus
	ended   chan struct{}
}

// start runs l with control as descriptor 3 and an empty environment.
func (l launch) start(control *os.File) (*child, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	output, err := memoryFile("init's errors", nil)
	if err != nil {
		return nil, err
	}
	attr := &syscall.ProcAttr{Sys: &l.sys}
	for _, f := range append([]*os.File{null, null, output, control}, l.files...) {
		attr.Files = append(attr.Files, f.Fd())
	}
	if !l.outlives {
		l.sys.Pdeathsig = unix.SIGKILL
	}

	c := &child{output: output, ended: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent whose death kills the child is this thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var err error
		c.pid, err = l.forkExec(attr)
		if started <- err; err == nil {
			c.reap()
		}
	}()
	if err := <-started; err != nil {
		output.Close()
		return nil, err
	}
	return c, nil
}

func (l launch) forkExec(attr *syscall.ProcAttr) (pid int, err error) {
	if l.deaf {
		var all, saved unix.Sigset_t
		all.Val[0] = ^all.Val[0] &^ (1<<(unix.SIGCHLD-1) | 1<<(unix.SIGURG-1))
		if err := unix.PthreadSigmask(unix.SIG_BLOCK, &all, &saved); err != nil {
			return 0, os.NewSyscallError("sigprocmask", err)
		}
		defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &saved, nil) }() // the same call has just worked
	}
	return syscall.ForkExec(l.path, l.args, attr)
}

func (c *child) reap() {
	for errors.Is(unix.Waitid(unix.P_PID, c.pid, nil, unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
	c.reaping.Lock()
	defer c.reaping.Unlock()
	_, _ = unix.Wait4(c.pid, &c.status, unix.WNOHANG, nil) // fails only if the program ignores SIGCHLD
	close(c.ended)
}

func (c *child) kill() {
	c.reaping.Lock()
	defer c.reaping.Unlock()
	select {
	case <-c.ended:
	default:
		_ = unix.Kill(c.pid, unix.SIGKILL) // our own child, not yet reaped
	}
}

// lastWords describes the end of a child that gave no reason of its own.
func (c *child) lastWords() error {
	<-c.ended
	const most = 2000
	if text, _ := io.ReadAll(io.NewSectionReader(c.output, 0, most)); len(text) > 0 {
		return errors.New(strings.TrimSpace(string(text)))
	}
	if c.status.Signaled() {
		return fmt.Errorf("the sandbox's init process was ended by %s", unix.SignalName(c.status.Signal()))
	}
	return fmt.Errorf("the sandbox's init process ended with status %d", c.status.ExitStatus())
}

func memoryFile(name string, content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), name)
	if _, err := f.WriteAt(content, 0); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
