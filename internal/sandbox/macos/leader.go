//go:build darwin || linux

package macos

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// A leader is the parent of one command in a session, and stands where the user's
// shell would. Were the command itself the leader of its terminal's session, Ctrl-Z
// could not stop it, and its end would hang up on the background processes in its group.
//
// It says who it is, reads an order, and reports on the command until that has ended.

// order is a command for a leader. The open ones of its descriptors come with it.
type order struct {
	Request    request
	Attributes *posix.Attributes
	Terminal   *engine.Terminal
}

// event is what a leader reports. It has one field set.
type event struct {
	Leader  int // its own process
	Started int // the command's; the master of its terminal comes with it
	Failed  *failure
	Stopped syscall.Signal
	Ended   bool

	Exit engine.Exit // with Ended
}

// The sizes up to which messages are read. An order is larger than any that exec takes.
const smallMessage, largeMessage = 16 << 10, 64 << 20

func runLeader(controlArg string) int {
	control, err := inheritedLine(controlArg)
	if err != nil {
		return 1
	}
	outlastSignals()
	if send(control, event{Leader: os.Getpid()}) != nil {
		return 1
	}
	o, fds, err := receive[order](control, largeMessage)
	if err != nil {
		return 1
	}
	var l leader
	if failed := l.start(o, fds); failed != (failure{}) {
		_ = send(control, event{Failed: &failed}) // with the supervisor gone there is nobody to tell
		return 1
	}
	if send(control, event{Started: l.pid}, l.master...) != nil {
		return 1
	}
	closeAll(fds)
	for _, f := range l.master {
		f.Close()
	}
	if l.follow(control) != nil {
		return 1
	}
	return 0
}

type leader struct {
	pid    int
	tty    *os.File   // nil without a terminal
	master []*os.File // its other end
}

func (l *leader) start(o order, fds []int) failure {
	r := o.Request
	attr := &syscall.ProcAttr{Env: r.Env, Sys: &syscall.SysProcAttr{Setpgid: true}}
	for _, open := range r.Open {
		const closed = ^uintptr(0)
		if !open {
			attr.Files = append(attr.Files, closed)
		} else if len(fds) > 0 {
			attr.Files, fds = append(attr.Files, uintptr(fds[0])), fds[1:]
		} else {
			return failure{Setup: "the command's descriptors did not arrive"}
		}
	}
	err := os.Chdir(r.Dir)
	if err == nil && o.Terminal != nil {
		err = l.openTerminal(*o.Terminal, attr)
	}
	if err == nil {
		err = inherit(o.Attributes)
	}
	if err != nil {
		return failure{Setup: err.Error()}
	}
	return failure{Errno: r.search(func(file string, args []string) (err error) {
		l.pid, err = syscall.ForkExec(file, args, attr)
		return err
	})}
}

// openTerminal is done inside, since a profile cannot name a terminal that is made
// later, and Seatbelt opens one to the sandbox that has made it.
func (l *leader) openTerminal(t engine.Terminal, attr *syscall.ProcAttr) error {
	master, tty, err := pty.Open()
	if err != nil {
		return err
	}
	l.master, l.tty = []*os.File{master}, tty
	for _, number := range t.Descriptors {
		attr.Files[number] = tty.Fd()
	}
	fd := int(tty.Fd())
	attr.Sys.Foreground, attr.Sys.Ctty = true, fd
	return errors.Join(os.NewSyscallError("TIOCSCTTY", unix.IoctlSetInt(fd, unix.TIOCSCTTY, 0)), terminal.SetUp(fd, t))
}

// inherit takes on the caller's attributes, for the command to inherit.
func inherit(a *posix.Attributes) error {
	// The limit is on all the user's processes, so a fork loop leaves deadbolt the rest.
	var processes unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &processes) == nil && processes.Cur != unix.RLIM_INFINITY {
		processes.Cur -= processes.Cur / 4
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &processes) // lowering it cannot fail
	}
	if a == nil {
		return nil
	}
	unix.Umask(a.Umask)
	for _, l := range a.Limits {
		var own syscall.Rlimit
		err := syscall.Getrlimit(l.Resource, &own)
		hard := min(l.Hard, own.Max)
		if wanted := (syscall.Rlimit{Cur: min(l.Soft, hard), Max: hard}); err == nil && wanted != own {
			err = syscall.Setrlimit(l.Resource, &wanted)
		}
		if err != nil {
			return os.NewSyscallError("setrlimit", err)
		}
	}
	return nil
}

func (l *leader) follow(control *line) error {
	signal.Ignore(unix.SIGTTOU)
	exit, err := await(l.pid, func(sig syscall.Signal) { _ = send(control, event{Stopped: sig}) }) // the next one fails likewise
	if err != nil {
		return err
	}
	if l.tty != nil {
		_ = unix.IoctlSetPointerInt(int(l.tty.Fd()), unix.TIOCSPGRP, os.Getpid()) // fails if the terminal has gone
	}
	return send(control, event{Ended: true, Exit: exit})
}
