//go:build linux

package linux

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/placeholder"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

// process is a running sandbox, seen from outside.
type process struct {
	spec  *engine.Spec
	conn  *protocol.Supervisor
	child *spawn.Child
	held  placeholder.Set

	routed bool // it has the gateway

	asking  sync.Mutex // one order that needs an answer at a time
	answers chan protocol.Done
	stops   chan syscall.Signal
	started chan struct{}

	done chan struct{} // closed once the fields below are final
	exit engine.Exit
	err  error
}

func start(spec *engine.Spec, features plan.Features, makePlan planner) (*process, error) {
	p := &process{
		spec: spec, answers: make(chan protocol.Done, 1), stops: make(chan syscall.Signal, 1),
		started: make(chan struct{}), done: make(chan struct{}),
	}
	built, err := p.launch(features, makePlan)
	if p.child == nil {
		p.held.Release()
		return nil, err
	}
	if err == nil {
		// If init has already failed, its own account follows.
		if err = p.conn.Send(protocol.Order{Plan: built}, descriptors(spec.Files)...); errors.Is(err, unix.EPIPE) {
			err = nil
		}
		runtime.KeepAlive(spec.Files)
	}
	go p.serve()
	if err != nil {
		p.child.Kill()
		<-p.done
		return nil, err
	}
	select {
	case <-p.started:
		return p, nil
	case <-p.done:
	}
	select {
	case <-p.started:
		return p, nil
	default:
		return nil, p.whyNotStarted(features)
	}
}

// whyNotStarted tells a host that refuses the engine from a fault in this one
// plan, by whether an empty sandbox fails too.
func (p *process) whyNotStarted(features plan.Features) error {
	if _, ok := errors.AsType[*engine.ExecError](p.err); ok {
		return p.err
	}
	if len(p.spec.Args) == 0 {
		return classify(features.Engine, p.err)
	}
	trial, err := start(&engine.Spec{Policy: p.spec.Policy, Site: p.spec.Site}, features, planTrial)
	if err != nil {
		return err
	}
	<-trial.done
	return fmt.Errorf("build the sandbox: %w", p.err)
}

// serve handles init's events until it has gone, and then tidies up.
func (p *process) serve() {
	defer close(p.done)
	err := p.receive()
	// Init ends the sandbox when it finds the socket closed.
	p.conn.Close()
	<-p.child.Ended
	if p.err = err; errors.Is(err, io.EOF) {
		p.err = lastWords(p.child)
	}
	unix.Close(p.child.Output)
	p.held.Release()
}

func (p *process) receive() error {
	for {
		event, fds, err := p.conn.Receive()
		files := make([]*os.File, len(fds))
		for i, fd := range fds {
			files[i] = os.NewFile(uintptr(fd), "from init")
		}
		if err == nil {
			err = p.handle(event, files)
		}
		for _, f := range files {
			f.Close()
		}
		if err != nil || event.Exit != nil {
			return err
		}
	}
}

// handle acts on one event. The files are closed afterwards.
func (p *process) handle(e protocol.Event, files []*os.File) error {
	switch {
	case e.Proxy && len(files) == 1 && p.spec.Network != nil:
		l, err := net.FileListener(files[0])
		if err != nil {
			return fmt.Errorf("listen for the proxy: %w", err)
		}
		p.spec.Network.Serve(l, "")
	case e.Gateway != nil && len(files) == 1:
		return p.serveGateway(*e.Gateway, files[0])
	case e.Started:
		close(p.started)
	case e.Failed != nil:
		return e.Failed.Err()
	case e.Denial != nil:
		p.spec.Deny(*e.Denial)
	case e.Notice != "":
		p.spec.Notice(e.Notice)
	case e.Stopped != 0:
		go p.confirmStop(e.Stopped)
	case e.Done != nil:
		p.answers <- *e.Done
	case e.Exit != nil:
		p.exit = *e.Exit
	}
	return nil
}

// confirmStop drops the news of a stop that is over. Ctrl-Z in a pipeline stops
// this process too, which then hears of it only after fg.
func (p *process) confirmStop(sig syscall.Signal) {
	takePendingStop()
	if p.ask(protocol.Order{Stopped: true}) == nil {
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
	if p.conn.Send(o) != nil {
		return os.ErrProcessDone
	}
	return nil
}

func (p *process) ask(o protocol.Order) error {
	p.asking.Lock()
	defer p.asking.Unlock()
	if err := p.order(o); err != nil {
		return err
	}
	select {
	case done := <-p.answers:
		if done.Error != "" {
			return errors.New(done.Error)
		}
		return nil
	case <-p.done:
		return os.ErrProcessDone
	}
}

func (p *process) Signal(sig syscall.Signal) error { return p.order(protocol.Order{Signal: sig}) }

func (p *process) Stops() <-chan syscall.Signal { return p.stops }

func (p *process) Continue(foreground bool) error {
	return p.order(protocol.Order{Continue: &protocol.Continue{Foreground: foreground}})
}

func (p *process) Owns(pgid int) bool {
	inside, _ := proctree.Descendants(p.child.PID) // in doubt, it is not ours
	return slices.ContainsFunc(inside, func(t proctree.Task) bool { return t.Group == pgid })
}

func (p *process) Freeze() (func() error, error) {
	if err := p.ask(protocol.Order{Freeze: true}); err != nil {
		return nil, err
	}
	return func() error { return p.ask(protocol.Order{Thaw: true}) }, nil
}

// Kill lets init do it, so that its last checks still run.
func (p *process) Kill() error {
	const patience = 5 * time.Second
	go func() {
		select {
		case <-p.done:
		case <-time.After(patience):
			p.child.Kill()
		}
	}()
	return p.Signal(unix.SIGKILL)
}

func (p *process) Wait() (engine.Exit, error) {
	<-p.done
	return p.exit, p.err
}
