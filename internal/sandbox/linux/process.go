//go:build linux

package linux

import (
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// process is a command, seen from outside.
type process struct {
	in     *sandbox
	spec   *engine.Spec
	stops  chan syscall.Signal
	shelf  shelf
	bounds bounds

	awaitsGrant sync.Once

	// These are closed in this order, though started may never be.
	started, exited, gone chan struct{}

	exit engine.Exit // final once exited is closed, like err
	err  error
}

func (p *process) id() protocol.CommandID { return protocol.CommandID(p.spec.ID) }

// exec sends the command to init.
func (p *process) exec() error {
	c := &p.spec.Command
	e := &protocol.Exec{
		Args: c.Args, Env: engine.MergeEnv(c.Env, p.in.proxyEnv(c)), Dir: c.Dir,
		Attributes: c.Attributes, Terminal: c.Terminal, Resources: c.Resources, Absent: p.absent(),
	}
	var files []*os.File
	for number, f := range c.Files {
		if f != nil {
			files, e.Descriptors = append(files, f), append(e.Descriptors, number)
		}
	}
	if c.Journal != nil {
		if journal := c.Journal(p.in.plan.Guard); journal != nil && p.in.plan.Guard {
			files, e.Descriptors = append(files, journal), append(e.Descriptors, protocol.Journal)
		}
	}
	if entrance := p.bounds.open(c); entrance != nil {
		defer entrance.Close()
		files, e.Descriptors, e.Resources.Memory = append(files, entrance), append(e.Descriptors, protocol.Cgroup), 0
	}
	return p.in.send(protocol.Order{Command: p.id(), Exec: e}, files...)
}

func (p *process) awaitStart() error {
	select {
	case <-p.started:
	case <-p.exited:
	}
	if isClosed(p.started) {
		return nil
	}
	return p.err
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// handle acts on an event about the command. The files are closed afterwards.
func (p *process) handle(e protocol.Event, files []*os.File) error {
	switch {
	case e.Gateway != nil && len(files) == 1:
		return p.serveGateway(*e.Gateway, files[0])
	case e.Reshape != nil && len(files) == 1:
		p.reshape(*e.Reshape, files[0])
	case e.Terminal && len(files) == 1:
		master, _ := p.takeLine(files[0]) // without it the command finds its terminal gone
		p.spec.OnTerminal(master.File)
	case e.Private:
		p.awaitsGrant.Do(func() { go p.publishOnceAllowed() })
	case e.Started:
		close(p.started)
	case e.Failed != nil:
		p.err = e.Failed.Err()
		p.in.remove(p)
	case e.Denial != nil:
		p.spec.Deny(*e.Denial)
	case e.Notice != "":
		p.spec.Notice(e.Notice)
	case e.Stopped != 0:
		go p.confirmStop(e.Stopped)
	case e.Exit != nil:
		p.exit = engine.Exit{Code: e.Exit.Code, Signal: e.Exit.Signal}
		if e.Exit.Lingers {
			p.bounds.explain(&p.spec.Command)
			p.shelf.clear(p.spec.Notice)
			close(p.exited)
		} else if p.in.session != nil { // otherwise Wait also covers the sandbox's end
			p.in.remove(p)
		}
	case e.Gone:
		p.in.remove(p)
	}
	return nil
}

// confirmStop drops the news of a stop that is over. Ctrl-Z in a pipeline stops
// this process too, which then hears of it only after fg.
func (p *process) confirmStop(sig syscall.Signal) {
	takePendingStop()
	if p.in.ask(protocol.Order{Command: p.id(), Stopped: true}) == nil {
		select {
		case p.stops <- sig:
		default:
		}
	}
}

// takePendingStop returns only after a SIGTSTP on its way to this process has
// stopped it. The kernel wakes one thread for a signal, and on a busy host the
// others run on for long. A thread that changes its mask looks for itself.
func takePendingStop() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var stop, saved unix.Sigset_t
	stop.Val[0] = 1 << (unix.SIGTSTP - 1)
	if unix.PthreadSigmask(unix.SIG_BLOCK, &stop, &saved) == nil {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &saved, nil) // as valid as the call before
	}
}

func (p *process) order(o protocol.Order) error {
	if o.Command = p.id(); isClosed(p.gone) || p.in.conn.Send(o) != nil {
		return os.ErrProcessDone
	}
	return nil
}

func (p *process) Signal(sig syscall.Signal) error { return p.order(protocol.Order{Signal: sig}) }

func (p *process) Stops() <-chan syscall.Signal { return p.stops }

func (p *process) Continue(foreground bool) error {
	return p.order(protocol.Order{Continue: &protocol.Continue{Foreground: foreground}})
}

func (p *process) Owns(pgid int) bool {
	inside, _ := proctree.Descendants(p.in.root().PID) // in doubt, it is not ours
	return slices.ContainsFunc(inside, func(t proctree.Task) bool { return t.Group == pgid })
}

func (p *process) Freeze() (func() error, error) {
	if err := p.in.ask(protocol.Order{Freeze: true}); err != nil {
		return nil, err
	}
	return func() error { return p.in.ask(protocol.Order{Thaw: true}) }, nil
}

// patience is how long init gets to obey an order to kill.
const patience = 10 * time.Second

// Kill lets init do it, so that its last checks still run.
func (p *process) Kill() error {
	go func() {
		select {
		case <-p.gone:
		case <-time.After(patience):
			p.in.root().Kill()
		}
	}()
	return p.Signal(unix.SIGKILL)
}

func (p *process) Wait() (engine.Exit, error) {
	<-p.exited
	return p.exit, p.err
}

// Reap implements engine.Reaper.
func (p *process) Reap() { p.in.reaping.Wait() }

func (p *process) Gone() <-chan struct{} { return p.gone }
