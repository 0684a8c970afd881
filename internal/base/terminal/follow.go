//go:build linux || darwin

package terminal

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Follower passes this process's signals on to a command, and stops and
// continues with it.
type Follower struct {
	terminal *Terminal
	job      engine.Job
	held     bool // the terminal was ours when last we had a say

	signals      chan os.Signal
	caught       chan struct{}
	stop, closed chan struct{}
}

// Catch starts collecting signals, which wait until Follow.
func (t *Terminal) Catch(job engine.Job) *Follower {
	f := &Follower{terminal: t, job: job, held: t.InForeground(), signals: make(chan os.Signal, 16), caught: make(chan struct{})}
	// Each call costs a switch between threads, so they overlap with other set-up.
	go func() {
		defer close(f.caught)
		catch(f.signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGCONT)
	}()
	return f
}

// catch leaves alone a signal that is ignored, as SIGHUP is under nohup.
func catch(to chan<- os.Signal, signals ...syscall.Signal) {
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(to, sig)
		}
	}
}

// Ready returns once no signal can be missed. Call it before Follow or Close.
func (f *Follower) Ready() { <-f.caught }

// Follow looks after p until Close.
func (f *Follower) Follow(p engine.Process) {
	f.stop, f.closed = make(chan struct{}), make(chan struct{})
	if f.terminal != nil {
		// Taking the terminal back from the command would stop us otherwise.
		signal.Ignore(unix.SIGTTOU)
	}
	go func() {
		defer close(f.closed)
		for {
			select {
			case sig := <-f.signals:
				f.pass(p, sig.(syscall.Signal))
			case sig := <-p.Stops():
				f.mirror(p, sig)
			case <-f.stop:
				return
			}
		}
	}()
}

// pass ignores errors, as does mirror: they mean that the command has ended.
func (f *Follower) pass(p engine.Process, sig syscall.Signal) {
	switch sig {
	case unix.SIGCONT:
		f.resume(p)
	default:
		noteInterrupt()
		f.terminal.interrupt()
		_ = p.Signal(sig)
	}
}

func (f *Follower) resume(p engine.Process) {
	t := f.terminal
	foreground := t.InForeground()
	f.held = foreground || t != nil && p.Owns(t.foreground())
	_ = p.Continue(foreground)
}

// mirror stops this process as the command was stopped, so that the shell, which
// waits for us, takes the terminal back.
func (f *Follower) mirror(p engine.Process, sig syscall.Signal) {
	if f.terminal == nil {
		return
	}
	wantsTerminal := sig == unix.SIGTTIN || sig == unix.SIGTTOU
	if !wantsTerminal || !f.terminal.InForeground() {
		target := os.Getpid()
		if f.job == engine.JobShared {
			target = 0
		}
		if sig != unix.SIGTTIN {
			sig = unix.SIGTSTP
		}
		stopAndWait(target, sig)
	}
	f.resume(p)
}

// stopAndWait stops this process, with its group if target is zero. With no shell to
// continue it, the kernel does not stop a group at all.
func stopAndWait(target int, sig syscall.Signal) {
	const toStop = 100 * time.Millisecond
	_ = unix.Kill(target, sig) // it cannot fail for this process
	time.Sleep(toStop)
}

// Close is called once the command has ended. It takes the terminal back.
func (f *Follower) Close() {
	if f.stop != nil {
		close(f.stop)
		<-f.closed
	}
	if t := f.terminal; t != nil && f.held && !t.InForeground() && unix.Kill(-t.foreground(), 0) == unix.ESRCH {
		signal.Ignore(unix.SIGTTOU)
		_ = t.setForeground(unix.Getpgrp()) // a shell takes it back by itself
	}
	go signal.Stop(f.signals) // as dear as in Catch, and need not delay the exit
}
