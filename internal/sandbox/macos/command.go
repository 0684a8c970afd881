//go:build darwin || linux

package macos

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

const (
	startLimit  = 30 * time.Second       // for the keeper and the leader, which a command could have stopped
	lingerPause = 250 * time.Millisecond // between two looks at what a command has left running
)

// command is one command in a session, for as long as any process that it started lives.
type command struct {
	in    *generation
	spec  *engine.Spec
	began time.Time

	// These are guarded by in.mu.
	leader int
	ended  time.Time // when its own process did

	pid       int
	stops     chan syscall.Signal
	cancelled atomic.Bool // its caller has asked it to end, with all that it started
	frozen    atomic.Bool

	exit     engine.Exit
	returned chan struct{} // closed once exit is set
	gone     chan struct{}
}

func newCommand(g *generation, spec *engine.Spec) *command {
	return &command{
		in: g, spec: spec, began: time.Now(),
		stops: make(chan syscall.Signal, 1), returned: make(chan struct{}), gone: make(chan struct{}),
	}
}

func (c *command) variable() string { return commandVariable + "=" + strconv.FormatUint(c.spec.ID, 10) }

func (c *command) hasReturned() bool { return isClosed(c.returned) }

// ranAt is called with c.in.mu held.
func (c *command) ranAt(t time.Time) bool {
	return c.began.Before(t) && (c.ended.IsZero() || c.ended.After(t))
}

func (c *command) start() error {
	control, theirs, err := linePair()
	if err != nil {
		c.leave()
		return err
	}
	if err := c.order(control, theirs); err != nil {
		control.Close()
		_, _ = walk(c.each).kill() // the first error says more
		c.leave()
		return err
	}
	go c.follow(control)
	go c.in.keeper.sys.bound(c.spec.Resources, c.each, c.gone, func(why string) {
		c.spec.Notice(why)
		_ = c.Kill() // there is no more to be done
	})
	return nil
}

// order has a leader start the command.
func (c *command) order(control *line, theirs *os.File) error {
	if err := c.meetLeader(control, theirs); err != nil {
		return err
	}
	spec := c.spec
	o := order{request{Args: spec.Args, Dir: spec.Dir}, spec.Attributes, spec.Terminal}
	o.Request.Env = engine.MergeEnv(c.in.keeper.environment(spec), []string{c.variable()})
	var files []*os.File
	for _, f := range slices.Concat(spec.Files, make([]*os.File, max(0, 3-len(spec.Files)))) {
		if o.Request.Open = append(o.Request.Open, f != nil); f != nil {
			files = append(files, f)
		}
	}
	if spec.Journal != nil {
		spec.Journal(false)
	}
	if err := errors.Join(control.SetDeadline(time.Now().Add(startLimit)), send(control, o, files...)); err != nil {
		return fmt.Errorf("hand over the command: %w", err)
	}
	e, fds, err := c.expect(control)
	if errors.Is(err, io.EOF) {
		// The command may have run, and killed its parent at once. follow ends it.
		spec.Notice("the command's leader died, and the command ends with it")
		return nil
	} else if err != nil {
		return err
	}
	if c.pid = e.Started; spec.Terminal == nil || len(fds) != 1 || unix.SetNonblock(fds[0], true) != nil {
		closeAll(fds)
	} else {
		spec.OnTerminal(os.NewFile(uintptr(fds[0]), "terminal"))
	}
	return control.SetDeadline(time.Time{})
}

func (c *command) meetLeader(control *line, theirs *os.File) error {
	// macOS may discard a socket that is on its way while nobody has it open.
	defer theirs.Close()
	g, deadline, met := c.in, time.Now().Add(startLimit), make(chan struct{})
	defer close(met)
	go func() {
		select {
		case <-g.keeper.done:
			control.Close()
		case <-met:
		}
	}()
	g.ordering.Lock()
	err := errors.Join(control.SetDeadline(deadline), g.control.SetDeadline(deadline), send(g.control, true, theirs))
	g.ordering.Unlock()
	if err != nil {
		return fmt.Errorf("reach the session's keeper: %w", err)
	}
	e, fds, err := c.expect(control)
	if closeAll(fds); errors.Is(err, os.ErrDeadlineExceeded) {
		_ = g.keeper.Kill() // the next command gets a new one
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	c.leader = e.Leader
	return err
}

// expect returns the leader's next event, unless that is a failure.
func (c *command) expect(control *line) (event, []int, error) {
	e, fds, err := receive[event](control, smallMessage)
	if err != nil {
		return event{}, nil, fmt.Errorf("start the command in the session: %w", err)
	}
	if e.Failed != nil {
		closeAll(fds)
		return event{}, nil, e.Failed.asError(c.spec.Args[0])
	}
	return e, fds, nil
}

// follow returns when nothing is left of the command.
func (c *command) follow(control *line) {
	c.exit = c.awaitExit(control)
	control.Close()
	c.in.mu.Lock()
	c.ended = time.Now()
	c.in.mu.Unlock()
	if c.cancelled.Load() {
		terminate(c.each, toCleanUp)
		_ = c.Kill() // what survives is followed below
	}
	if !isClosed(c.in.keeper.done) {
		c.in.keeper.log.finish(c.exit, c.spec.Notice)
	}
	if !c.lingers(0) {
		c.leave()
		close(c.returned)
		return
	}
	close(c.returned)
	for c.lingers(lingerPause) {
		select {
		case <-time.After(lingerPause):
		case <-c.in.keeper.done:
			_, _ = c.in.keeper.Wait() // the generation reports it
			c.leave()
			return
		}
	}
	c.leave()
}

func (c *command) awaitExit(control *line) engine.Exit {
	for {
		e, fds, err := receive[event](control, smallMessage)
		switch closeAll(fds); {
		case err != nil: // without its leader, nobody learns how it ends
			_ = c.Kill() // follow tries again
			return engine.Exit{Signal: unix.SIGKILL}
		case e.Ended:
			return engine.Exit{Code: e.Exit.Code, Signal: e.Exit.Signal}
		case e.Stopped == unix.SIGSTOP && (c.frozen.Load() || !c.in.keeper.isStopped(c.pid)): // a freeze, present or just past
		default:
			select {
			case c.stops <- e.Stopped:
			default:
			}
		}
	}
}

// lingers reports whether the command may have a process. It takes a yes from an
// earlier count, but a no only from several new ones.
func (c *command) lingers(maxAge time.Duration) bool {
	for range calmRounds {
		rows, err := c.in.count(maxAge)
		if err != nil || slices.ContainsFunc(rows, func(r row) bool { return r.of == c }) {
			return true
		}
		maxAge = 0
	}
	return false
}

func (c *command) leave() {
	c.in.remove(c)
	close(c.gone)
}

// each visits the command's processes.
func (c *command) each(visit func(task)) error {
	rows, err := c.in.count(0)
	for _, r := range rows {
		if r.of == c {
			visit(r.task)
		}
	}
	return err
}

// send signals the command, or its group. Its number has come from inside the
// sandbox, so the kernel has to confirm that it is a process there.
func (c *command) send(sig syscall.Signal, group bool) error {
	g, target := c.in, c.pid
	g.mu.Lock()
	ended := !c.ended.IsZero()
	g.mu.Unlock()
	if ended || target <= 1 || !g.keeper.sys.inside(target, g.keeper.tag) {
		return nil
	}
	if group {
		target = -target
	}
	if err := unix.Kill(target, sig); err != nil && !errors.Is(err, unix.ESRCH) {
		return os.NewSyscallError("kill", err)
	}
	return nil
}

func (c *command) Signal(sig syscall.Signal) error {
	switch sig {
	case unix.SIGKILL:
		return c.Kill()
	case unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP:
		c.cancelled.Store(true)
	}
	return c.send(sig, sig == unix.SIGINT || sig == unix.SIGQUIT) // as a terminal sends those
}

func (c *command) Kill() error {
	c.cancelled.Store(true)
	_ = c.send(unix.SIGKILL, true) // no fork outruns this; what it misses is found below
	_, err := walk(c.each).kill()
	return err
}

func (c *command) Stops() <-chan syscall.Signal { return c.stops }

// Continue has no terminal to give, since the command has one of its own.
func (c *command) Continue(bool) error { return c.send(unix.SIGCONT, true) }

func (c *command) Owns(pgid int) bool { return c.in.keeper.Owns(pgid) }

func (c *command) Freeze() (func() error, error) { return walk(c.each).freezeUnder(&c.frozen) }

func (c *command) Wait() (engine.Exit, error) {
	<-c.returned
	return c.exit, nil
}

func (c *command) Gone() <-chan struct{} { return c.gone }
