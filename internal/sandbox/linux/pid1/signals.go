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
func watchSignals() func() <-chan os.Signal {
	signals, ready := make(chan os.Signal, 16), make(chan struct{})
	go func() {
		defer close(ready)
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

func (j *job) ownGroup() bool { return j.plan.Command.Job != engine.JobShared }

// groupSignal handles a signal that came to the supervisor's process group.
func (j *job) groupSignal(sig syscall.Signal) {
	switch sig {
	case unix.SIGTTOU:
		return // the supervisor ignores it
	case unix.SIGTSTP, unix.SIGTTIN:
		j.groupPaused = j.ownGroup()
	default:
		j.heard[sig] = time.Now()
	}
	if j.ownGroup() {
		_ = unix.Kill(-j.pid, sig) // the command may just have ended
	}
}

// deliver passes on a signal that the supervisor got.
func (j *job) deliver(sig syscall.Signal) {
	heard, ok := j.heard[sig]
	delete(j.heard, sig)
	if !ok || time.Since(heard) > echoWindow {
		_ = unix.Kill(j.pid, sig) // the command may just have ended
	}
}

// stopped tells the supervisor, whose parent is the shell that has to know.
func (j *job) stopped(sig syscall.Signal) {
	if j.isStopped() {
		j.send(protocol.Event{Stopped: sig})
	}
}

func (j *job) isStopped() bool {
	t, ok := proctree.Get(j.pid)
	return ok && t.State == 'T' && j.frozen == nil && !j.groupPaused
}

// resumeJob does what a shell's fg or bg does. A failure shows as another stop.
func (j *job) resumeJob(foreground bool) {
	j.groupPaused = false
	if j.frozen != nil {
		return
	}
	if !j.ownGroup() {
		if j.isStopped() { // or it would get the group's SIGCONT twice
			_ = unix.Kill(j.pid, unix.SIGCONT)
		}
		return
	}
	if foreground {
		_ = giveTerminal(j.pid)
	}
	_ = unix.Kill(-j.pid, unix.SIGCONT)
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
