//go:build darwin || linux

package macos

import (
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// process is a running sandbox.
type process struct {
	members
	job      engine.Job
	notice   func(string)
	profile  string
	self     string // this program
	listener net.Listener
	token    string // the proxy's password
	watcher  *watcher
	log      *logStream
	grants   grants

	pid    int
	stops  chan syscall.Signal
	frozen atomic.Bool

	done    chan struct{} // closed once the command has been reaped, and the next two are set
	exit    engine.Exit
	waitErr error

	tidy sync.Once
}

// follow reaps the child, and reports its stops until then.
func (p *process) follow(pid int) {
	p.pid, p.stops, p.done = pid, make(chan syscall.Signal, 1), make(chan struct{})
	go func() {
		defer close(p.done)
		p.exit, p.waitErr = await(pid, p.reportStop)
	}()
}

// await reaps a child.
func await(pid int, stopped func(syscall.Signal)) (engine.Exit, error) {
	for {
		var status unix.WaitStatus
		switch _, err := unix.Wait4(pid, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return engine.Exit{}, os.NewSyscallError("wait4", err)
		case status.Exited():
			return engine.Exit{Code: status.ExitStatus()}, nil
		case status.Signaled():
			return engine.Exit{Signal: status.Signal()}, nil
		default:
			// On the BSDs Stopped and StopSignal leave out SIGSTOP.
			stopped(syscall.Signal(status >> 8 & 0xff))
		}
	}
}

func (p *process) reportStop(sig syscall.Signal) {
	if sig == unix.SIGSTOP && (p.frozen.Load() || !p.isStopped(p.pid)) {
		return // a freeze, present or just past
	}
	select {
	case p.stops <- sig:
	default:
	}
}

func (m members) isStopped(pid int) bool {
	return slices.ContainsFunc(walk(m.each).list(), func(t task) bool { return t.pid == pid && t.stopped })
}

func (p *process) Stops() <-chan syscall.Signal { return p.stops }

func (p *process) Signal(sig syscall.Signal) error {
	if p.job == engine.JobShared && fromTerminal(sig) && holdsTerminal() {
		return nil
	}
	return p.send(p.pid, sig)
}

func fromTerminal(sig syscall.Signal) bool {
	return sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGTSTP || sig == unix.SIGWINCH
}

func holdsTerminal() bool {
	tty, err := openTerminal()
	if err != nil {
		return false
	}
	defer tty.Close()
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

// send signals the command or its group while that number is still theirs.
func (p *process) send(target int, sig syscall.Signal) error {
	select {
	case <-p.done:
		return nil
	default:
	}
	if err := unix.Kill(target, sig); err != nil && !errors.Is(err, unix.ESRCH) {
		return os.NewSyscallError("kill", err)
	}
	return nil
}

func (p *process) Continue(foreground bool) error {
	if p.job == engine.JobShared {
		return p.send(p.pid, unix.SIGCONT)
	}
	if foreground {
		tty, err := openTerminal()
		if err != nil {
			return err
		}
		defer tty.Close()
		if err := unix.IoctlSetPointerInt(int(tty.Fd()), unix.TIOCSPGRP, p.pid); err != nil {
			return os.NewSyscallError("tcsetpgrp", err)
		}
	}
	return p.send(-p.pid, unix.SIGCONT)
}

func (p *process) Owns(pgid int) (owned bool) {
	if pgid == syscall.Getpgrp() {
		return false
	}
	_ = p.each(func(t task) { owned = owned || t.group == pgid }) // unknown counts as foreign
	return owned || pgid == p.pid
}

func (p *process) Freeze() (func() error, error) { return walk(p.each).freezeUnder(&p.frozen) }

func (p *process) Kill() error {
	sent := p.send(p.pid, unix.SIGKILL)
	_, err := p.kill()
	return errors.Join(sent, err)
}

func (p *process) Wait() (engine.Exit, error) {
	<-p.done
	p.tidy.Do(func() {
		var err error
		p.exit.Leftover, err = p.kill()
		p.waitErr = errors.Join(p.waitErr, err)
		p.log.finish(p.exit, p.notice)
		p.release()
	})
	return p.exit, p.waitErr
}

func (p *process) Gone() <-chan struct{} { return p.done }

// abort ends a child that has not become the command.
func (p *process) abort() {
	_ = p.send(p.pid, unix.SIGKILL) // a child that has exited needs none
	<-p.done
}

// release ends the helpers, and removes what was made for the run.
func (p *process) release() {
	if p.watcher != nil {
		p.watcher.stop()
		p.log.wait()
	}
	p.listener.Close()
	p.grants.release()
}
