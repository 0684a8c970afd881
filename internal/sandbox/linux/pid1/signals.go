//go:build linux

package pid1

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// The supervisor cannot tell a signal for itself alone from one for its whole
// group, such as Ctrl-C, and passes on both. Init is in that group, so it can:
// it waits a moment, and drops the copy of a signal that it has had too.
const (
	signalDelay = 20 * time.Millisecond
	echoWindow  = time.Second
)

// watchSignals starts catching signals, and returns a function that waits
// until that is done. Each one costs a switch between threads.
func (s *sandbox) watchSignals() func() <-chan os.Signal {
	s.childChanged = make(chan os.Signal, 1)
	signals, ready := make(chan os.Signal, 16), make(chan struct{})
	go func() {
		defer close(ready)
		signal.Notify(s.childChanged, unix.SIGCHLD)
		for _, sig := range [...]syscall.Signal{
			unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2,
			unix.SIGWINCH, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU,
		} {
			// What nohup has ignored stays ignored for the command.
			if !signal.Ignored(sig) {
				signal.Notify(signals, sig)
			}
		}
	}()
	return func() <-chan os.Signal {
		<-ready
		return signals
	}
}

// catchAll makes every signal that can be caught harmless. Commands then start
// with none ignored, whatever the session's owner inherited.
func catchAll() {
	const last = 64
	unread := make(chan os.Signal, 1)
	for sig := syscall.Signal(1); sig <= last; sig++ {
		if sig != unix.SIGURG && sig != unix.SIGCHLD { // these are frequent, and harmless anyway
			signal.Notify(unread, sig)
		}
	}
}

func (c *command) ownGroup() bool { return c.in.plan.Job != engine.JobShared }

// groupSignal handles a signal that came to the supervisor's process group.
func (c *command) groupSignal(sig syscall.Signal) {
	switch sig {
	case unix.SIGTTOU:
		return // the supervisor ignores it
	case unix.SIGTSTP, unix.SIGTTIN:
		c.groupPaused = c.ownGroup()
	default:
		c.heard[sig] = time.Now()
	}
	if c.ownGroup() {
		_ = unix.Kill(-c.pid, sig) // the command may just have ended
	}
}

// deliver passes on a signal that the supervisor got.
func (c *command) deliver(sig syscall.Signal) {
	heard, ok := c.heard[sig]
	delete(c.heard, sig)
	if !ok || time.Since(heard) > echoWindow {
		_ = unix.Kill(c.pid, sig) // the command may just have ended
	}
}

// stopped tells the supervisor, whose parent is the shell that has to know.
func (c *command) stopped(sig syscall.Signal) {
	if c.isStopped() {
		c.send(protocol.Event{Stopped: sig})
	}
}

func (c *command) isStopped() bool {
	t, ok := proctree.Get(c.pid)
	return ok && t.State == 'T' && c.in.frozen == nil && !c.groupPaused
}

// resumeJob does what a shell's fg or bg does. A failure shows as another stop.
func (c *command) resumeJob(foreground bool) {
	c.groupPaused = false
	if c.in.frozen != nil {
		return
	}
	if !c.ownGroup() {
		if c.isStopped() { // or it would get the group's SIGCONT twice
			_ = unix.Kill(c.pid, unix.SIGCONT)
		}
		return
	}
	if foreground {
		_ = giveTerminal(c.pid)
	}
	_ = unix.Kill(-c.pid, unix.SIGCONT)
}

// giveTerminal runs on the main thread, to which this goroutine is locked.
func giveTerminal(group int) error {
	tty, err := openTerminal()
	if err != nil {
		return err
	}
	defer unix.Close(tty)
	var ttou, saved unix.Sigset_t
	ttou.Val[0] = 1 << (unix.SIGTTOU - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &ttou, &saved); err != nil {
		return err
	}
	if err := unix.IoctlSetPointerInt(tty, unix.TIOCSPGRP, group); err != nil {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &saved, nil)
		return err
	}
	return unix.PthreadSigmask(unix.SIG_SETMASK, &saved, nil)
}
