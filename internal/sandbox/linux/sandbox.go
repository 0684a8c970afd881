//go:build linux

package linux

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/layers"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/placeholder"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

// sandbox is one init and its commands, seen from outside. A session's keeper is
// one that has neither plan nor commands.
type sandbox struct {
	session *Session // nil if it runs one command
	keeper  *sandbox // nil unless that started init
	child   *spawn.Child
	conn    *protocol.Supervisor
	plan    *plan.Plan
	stack   *layers.Stack // nil if it has no layers
	token   string        // the proxy's password, if it has one
	serving bool

	asking  sync.Mutex // one order that needs an answer at a time
	answers chan protocol.Done

	mu       sync.Mutex
	commands map[protocol.CommandID]*process
	cleanUp  []func()
	retired  bool // it closes when no command is left
	closing  bool // it takes no more commands

	exiting bool           // the sandbox has ended before init has
	reaping sync.WaitGroup // waits for that init

	done chan struct{} // closed once the host has been tidied, and err is final
	err  error
}

func newSandbox(s *Session) *sandbox {
	return &sandbox{session: s, answers: make(chan protocol.Done, 1), commands: map[protocol.CommandID]*process{}, done: make(chan struct{})}
}

// root is the supervisor's child from which the sandbox's processes descend.
func (b *sandbox) root() *spawn.Child { return cmp.Or(b.keeper, b).child }

// onEnd has f called once init has gone.
func (b *sandbox) onEnd(f func()) {
	b.mu.Lock()
	over := isClosed(b.done)
	b.cleanUp = append(b.cleanUp, f)
	if b.mu.Unlock(); over {
		f()
	}
}

// hold returns a set of placeholders that last as long as the sandbox.
func (b *sandbox) hold() *placeholder.Set {
	held := new(placeholder.Set)
	b.onEnd(held.Release)
	return held
}

// open starts init, unless a keeper has, and sends it the plan. After an error the
// caller abandons the sandbox.
func (b *sandbox) open(spec *engine.Spec, features plan.Features, makePlan func() (*plan.Plan, error)) (err error) {
	if b.keeper != nil {
		b.plan, err = makePlan()
	} else {
		b.plan, err = b.launch(spec, features, makePlan)
	}
	if err == nil && features.Engine == plan.LandlockOnly && spec.Network != nil {
		b.plan.HostProxyPort, err = b.listenOnHost()
	}
	if err != nil {
		return err
	}
	var shared sharedFiles
	if err = b.share(spec, &shared); err == nil {
		order := protocol.Open{Plan: *b.plan, Shared: shared.names}
		order.Plan.Job, order.Plan.FirstPID = spec.Job, firstPID()
		err = b.send(protocol.Order{Open: &order}, shared.files...)
	}
	for _, f := range shared.files {
		f.Close()
	}
	return err
}

// listen begins to handle init's events.
func (b *sandbox) listen() {
	if !b.serving {
		b.serving = true
		go b.serve()
	}
}

// abandon ends a sandbox in which no command has started.
func (b *sandbox) abandon() {
	if b.conn == nil {
		b.end(nil, nil)
		return
	}
	if b.child != nil {
		b.child.Kill()
	}
	b.conn.Hangup()
	b.listen()
	<-b.done
}

// send writes an order. If init has already failed, its own account follows.
func (b *sandbox) send(o protocol.Order, files ...*os.File) error {
	fds := make([]int, len(files))
	for i, f := range files {
		fds[i] = int(f.Fd())
	}
	err := b.conn.Send(o, fds...)
	runtime.KeepAlive(files)
	hungUp := errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET)
	if closedHere := errors.Is(err, unix.EBADF) && isClosed(b.done); hungUp || closedHere {
		return nil
	}
	return err
}

func (b *sandbox) ask(o protocol.Order, files ...*os.File) error {
	b.asking.Lock()
	defer b.asking.Unlock()
	if err := b.send(o, files...); err != nil {
		return err
	}
	select {
	case done := <-b.answers:
		if done.Failed != nil {
			return done.Failed.Err()
		}
		return nil
	case <-b.done:
		return cmp.Or(b.err, os.ErrProcessDone)
	}
}

// add makes room for a command, unless the sandbox is closing.
func (b *sandbox) add(spec *engine.Spec) *process {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closing {
		return nil
	}
	p := &process{
		in: b, spec: spec, stops: make(chan syscall.Signal, 1),
		started: make(chan struct{}), exited: make(chan struct{}), gone: make(chan struct{}),
	}
	b.commands[p.id()] = p
	return p
}

// remove forgets a command of which nothing is left.
func (b *sandbox) remove(p *process) {
	p.bounds.release(&p.spec.Command)
	p.shelf.clear(p.spec.Notice)
	b.mu.Lock()
	if b.commands[p.id()] == p {
		delete(b.commands, p.id())
		if close(p.gone); !isClosed(p.exited) {
			close(p.exited)
		}
	}
	b.mu.Unlock()
	b.closeIfUnused()
}

func (b *sandbox) closeIfUnused() {
	b.mu.Lock()
	unused := b.retired && !b.closing && len(b.commands) == 0
	b.closing = b.closing || unused
	if b.mu.Unlock(); unused {
		b.close(false)
	}
}

// close ends the sandbox when its commands have ended, or now. It does not wait.
func (b *sandbox) close(now bool) {
	b.mu.Lock()
	b.closing = true
	b.mu.Unlock()
	_ = b.send(protocol.Order{Close: &protocol.Close{Now: now}}) // fails only if init has gone
	b.listen()
}

// running returns the commands that have a process, oldest first.
func (b *sandbox) running() []*process {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.SortedFunc(maps.Values(b.commands), func(p, q *process) int { return cmp.Compare(p.id(), q.id()) })
}

// anyCommand returns the command that stands in where it is not known whose an event is.
func (b *sandbox) anyCommand() *process {
	running := b.running()
	if len(running) == 0 && b.session != nil {
		running = b.session.running()
	}
	if len(running) == 0 {
		return nil
	}
	return running[len(running)-1]
}

// serve handles init's events until it has gone, and then tidies up.
func (b *sandbox) serve() {
	leftover, err := b.receive()
	// Init ends the sandbox when it finds the socket closed.
	b.conn.Close()
	if b.child != nil {
		if err == nil && b.session == nil && b.plan.Guard {
			b.endWhileInitExits(leftover)
			return
		}
		if <-b.child.Ended; errors.Is(err, io.EOF) {
			err = lastWords(b.child)
		}
		unix.Close(b.child.Output)
	} else if errors.Is(err, io.EOF) {
		// Its processes are unwatched, so none may go on.
		b.keeper.child.Kill()
		<-b.keeper.done
		err = errors.New("the sandbox's init process was killed")
	}
	b.end(leftover, err)
}

// endWhileInitExits lets the report be made while the kernel takes the sandbox apart.
// An init that has closed in order has no process left, and with the guard no mount
// lies on a protected name's placeholder.
func (b *sandbox) endWhileInitExits(leftover []string) {
	b.exiting = true
	b.reaping.Add(1)
	defer b.reaping.Done()
	b.end(leftover, nil)
	<-b.child.Ended
	if unix.Close(b.child.Output); b.stack != nil {
		b.stack.Release()
	}
}

func (b *sandbox) end(leftover []string, err error) {
	running := b.running()
	if b.session != nil && err != nil {
		b.session.lose(running, err)
	}
	b.mu.Lock()
	b.closing, b.err = true, err
	for _, f := range slices.Backward(b.cleanUp) {
		f()
	}
	close(b.done)
	b.mu.Unlock()
	for _, p := range b.running() {
		if !isClosed(p.exited) {
			p.exit.Leftover, p.err = leftover, err
			if err == nil && !isClosed(p.started) {
				p.err = errors.New("the sandbox was closed before the command started")
			}
		}
		b.remove(p)
	}
}

func (b *sandbox) receive() (leftover []string, err error) {
	for {
		event, fds, err := b.conn.Receive()
		files := make([]*os.File, len(fds))
		for i, fd := range fds {
			files[i] = os.NewFile(uintptr(fd), "from init")
		}
		if err == nil {
			err = b.handle(event, files)
		}
		for _, f := range files {
			f.Close()
		}
		if err != nil {
			return nil, err
		} else if event.Closed != nil {
			return event.Closed.Leftover, nil
		}
	}
}

// handle acts on one event. The files are closed afterwards.
func (b *sandbox) handle(e protocol.Event, files []*os.File) error {
	b.mu.Lock()
	p := b.commands[e.Command]
	b.mu.Unlock()
	switch {
	case e.Done != nil:
		b.answers <- *e.Done
		return nil
	case e.Failed != nil && e.Command == 0:
		return e.Failed.Err()
	case p != nil:
		return p.handle(e, files)
	}
	p = b.anyCommand()
	isResolver := e.Gateway != nil && e.Gateway.DNS
	switch isTrial := b.session == nil && p.spec.Network == nil; {
	case isTrial:
	case (e.Proxy || isResolver) && len(files) == 1:
		return b.serveSocket(isResolver, files[0])
	case p == nil:
	case e.Probe > 0 && len(files) == 1:
		if l, ok := p.takeLine(files[0]); ok {
			go answerProbe(l, e.Probe)
		}
	case e.Gateway != nil || e.Denial != nil || e.Notice != "":
		return p.handle(e, files)
	}
	return nil
}
