//go:build linux

package pid1

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// command is one command, for as long as any process that it started lives.
type command struct {
	// These may be used by any goroutine.
	ID       protocol.CommandID
	in       *sandbox
	recorder *pack.Recorder // nil if its changes are not recorded
	reports  reports

	journal        *os.File // which the recorder writes
	cgroup         *os.File // through which it joins one, until it has started
	files, numbers []int    // its descriptors, until it has started
	pid            int
	resources      engine.Resources
	atExit         []func()

	exit      protocol.Exit
	ended     bool           // its own process has
	reported  bool           // and the supervisor knows
	cancelled bool           // its caller has asked it to end
	rest      syscall.Signal // what its remaining processes are being sent

	heard       map[syscall.Signal]time.Time // signals that came to the whole group
	groupPaused bool                         // init has passed on a stop that the supervisor has had too
}

// exec starts a command.
func (s *sandbox) exec(order received) error {
	e := order.Exec
	if e == nil || len(e.Descriptors) != len(order.fds) {
		return errors.New("receive the command: unexpected message")
	}
	c := &command{ID: order.Command, in: s, resources: e.Resources, heard: map[syscall.Signal]time.Time{}}
	for i, number := range e.Descriptors {
		switch number {
		case protocol.Journal:
			c.recordIn(os.NewFile(uintptr(order.fds[i]), "journal"))
		case protocol.Cgroup:
			c.cgroup = os.NewFile(uintptr(order.fds[i]), "cgroup")
		default:
			c.files, c.numbers = append(c.files, order.fds[i]), append(c.numbers, number)
		}
	}
	defer c.cgroup.Close() // if there is one
	s.mu.Lock()
	s.commands[c.ID], s.latest = c, c
	s.mu.Unlock()
	for _, path := range e.Absent {
		_ = s.askOnLine(protocol.Event{Command: c.ID, Reshape: &protocol.Reshape{Path: path}}) // or it stays, empty
	}
	if err := s.start(c, e); err != nil {
		runAll(c.atExit)
		c.remove()
		return err
	}
	c.send(protocol.Event{Started: true})
	if c.pid == 0 { // a trial
		c.ended = true
		s.review(false)
	}
	if c.pid != 0 && (s.plan.Lasting || c.resources.Processes > 0) {
		c.capTasks()
	}
	s.watchResources()
	return nil
}

func (c *command) send(e protocol.Event, fds ...int) {
	e.Command = c.ID
	c.in.send(e, fds...)
}

// changed takes note of a new state of the command's own process.
func (c *command) changed(status unix.WaitStatus) {
	switch {
	case status.Exited():
		c.ended, c.exit.Code = true, status.ExitStatus()
	case status.Signaled():
		c.ended, c.exit.Signal = true, status.Signal()
	default:
		c.stopped(syscall.Signal(status >> 8 & 0xff))
	}
}

// signal obeys the supervisor. A command that is asked to end takes all that it
// started with it.
func (c *command) signal(sig syscall.Signal) {
	switch {
	case sig == unix.SIGKILL && c.in.plan.Lasting:
		c.cancelled, c.rest = true, sig
		c.in.reap()
	case sig == unix.SIGKILL:
		c.rest = sig
		signalAll(sig)
	case c.ended:
	case !c.in.plan.Lasting:
		c.in.after(signalDelay, func() { c.deliver(sig) })
	case sig == unix.SIGINT || sig == unix.SIGQUIT: // as a terminal sends them
		c.cancelled = true
		_ = unix.Kill(-c.pid, sig) // the command may just have ended
	default:
		c.cancelled = c.cancelled || sig == unix.SIGTERM || sig == unix.SIGHUP
		_ = unix.Kill(c.pid, sig) // likewise
	}
}

// stop kills a command and all that it started, and says why.
func (s *sandbox) stop(c *command, why string) {
	c.send(protocol.Event{Notice: why})
	c.signal(unix.SIGKILL)
}

// review reports the commands that have ended, and those of which nothing is left.
func (s *sandbox) review(anyChild bool) {
	var members map[protocol.CommandID][]int // listed on first use
	for _, c := range s.commands {
		if !c.ended && c.rest == 0 {
			continue
		}
		if members == nil && anyChild && s.plan.Lasting {
			members = s.members()
		}
		left := members[c.ID]
		c.endMembers(left)
		switch {
		case !c.ended || c.cancelled && len(left) > 0:
		case !c.reported:
			c.reported, c.exit.Lingers = true, len(left) > 0
			runAll(c.atExit)
			runAll(s.settle)
			c.send(protocol.Event{Exit: &c.exit})
		case len(left) == 0 && s.plan.Lasting:
			runAll(s.settle)
			c.send(protocol.Event{Gone: true})
		}
		if c.reported && len(left) == 0 && s.plan.Lasting {
			c.remove()
		}
	}
}

// endMembers takes the next step in ending what a cancelled command has left.
// Each process that dies of it brings init here again.
func (c *command) endMembers(left []int) {
	sig := c.rest
	switch {
	case !c.cancelled || len(left) == 0 || c.rest == unix.SIGTERM:
		return
	case c.rest == 0:
		sig, c.rest = unix.SIGTERM, unix.SIGTERM
		c.in.after(toCleanUp, func() { c.signal(unix.SIGKILL) })
	case !c.ended:
		_ = unix.Kill(-c.pid, sig) // no fork outruns this
	}
	for _, pid := range left {
		_ = unix.Kill(pid, sig) // it may just have ended
	}
}

func (c *command) remove() {
	s := c.in
	s.mu.Lock()
	delete(s.commands, c.ID)
	s.mu.Unlock()
	for _, forget := range s.forget {
		forget(c.ID)
	}
	if c.journal != nil {
		c.journal.Close()
	}
}
