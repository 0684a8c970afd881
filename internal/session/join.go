//go:build linux || darwin

package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/greeting"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// Named is the project's session of that name. Its first command starts it.
type Named string

// Exec implements sandbox.Place.
func (n Named) Exec(ctx context.Context, s *sandbox.Project, c sandbox.Command) (sandbox.Process, error) {
	return n.join(ctx, s.Dirs, s.Options(), c)
}

// Start is sandbox.Load and Start, except that only the owner reads the settings.
func (n Named) Start(ctx context.Context, o sandbox.Options, c sandbox.Command) (sandbox.Process, error) {
	dirs, err := project.Find(o.Project, o.Env)
	if err != nil {
		return nil, err
	}
	o.Project, o.Interactive = dirs.Project, false
	return sandbox.Foreground(c, func(c sandbox.Command) (sandbox.Process, error) { return n.join(ctx, dirs, o, c) })
}

func (n Named) join(ctx context.Context, dirs project.Dirs, o sandbox.Options, c sandbox.Command) (sandbox.Process, error) {
	a, err := locate(dirs, string(n))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(ctx.Err(), o.Flags.CheckRereadable(dirs)); err != nil {
		return nil, err
	}
	r, files, err := newRequest(o, c)
	if err != nil {
		return nil, err
	}
	const attempts = 5 // the session may be stopped just as it is joined
	for range attempts {
		var g *guest
		if g, err = a.enter(ctx, r, files, c); err == nil {
			return g, nil
		} else if !errors.Is(err, ErrNotRunning) {
			break
		}
		if err := a.startOwner(); err != nil {
			return nil, checkOutside(dirs, a.errorf("cannot be started: %w", err))
		}
	}
	if _, ofCommand := errors.AsType[*engine.ExecError](err); ofCommand {
		return nil, err
	}
	return nil, checkOutside(dirs, err)
}

func newRequest(o sandbox.Options, c sandbox.Command) (r *request, files []*os.File, err error) {
	r = &request{
		Options: o, Args: c.Args, Text: c.Text, Agent: c.Agent, Trace: c.Trace,
		Asks: c.Ask != nil, TakesDenials: c.OnDenial != nil, TakesText: c.Explain != nil,
	}
	files, r.Descriptors = remote.Pack(c.Files)
	if c.Env != nil {
		r.Env = &c.Env
	}
	if c.Terminal != nil {
		r.Terminal = &c.Terminal.Terminal
	}
	if c.Attributes != nil {
		r.Attributes = *c.Attributes
	} else {
		r.Attributes = posix.OwnAttributes()
	}
	if c.Dir != "" {
		if r.Dir, err = filepath.Abs(c.Dir); err != nil {
			return nil, nil, fmt.Errorf("find the working directory: %w", err)
		}
	}
	return r, files, nil
}

// guest is a command that the owner runs for this process.
type guest struct {
	in        address
	conn      *remote.Conn[toOwner, toCaller]
	command   sandbox.Command
	questions map[uint64]context.CancelFunc
	asking    sync.WaitGroup

	ended chan struct{} // closed once exit and err are final
	exit  engine.Exit
	err   error
}

// enter returns when the command has started.
func (a address) enter(ctx context.Context, r *request, files []*os.File, c sandbox.Command) (_ *guest, err error) {
	conn, err := a.dial(greeting.Join)
	if err != nil {
		return nil, err
	}
	g := &guest{
		in: a, conn: &remote.Conn[toOwner, toCaller]{UnixConn: conn}, command: c,
		questions: map[uint64]context.CancelFunc{}, ended: make(chan struct{}),
	}
	hangUp := context.AfterFunc(ctx, func() { conn.Close() })
	if err = g.start(r, files); !hangUp() || err != nil {
		g.close()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, err
	}
	unwatch := context.AfterFunc(ctx, func() { _ = g.Signal(syscall.SIGKILL) }) // fails only if it has ended
	go func() {
		defer close(g.ended)
		defer unwatch()
		defer g.close()
		var last toCaller
		if last, g.err = g.follow(); last.Exit != nil {
			g.exit, g.err = last.Exit.Exit, last.Exit.Failed.err()
		}
	}()
	return g, nil
}

func (g *guest) start(r *request, files []*os.File) error {
	err := g.conn.Send(toOwner{Exec: r}, files...)
	if hungUp := errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.ENOTCONN); err != nil && !hungUp {
		return g.in.errorf("cannot be given the command: %w", err)
	}
	if err := g.in.awaitWelcome(g.conn.UnixConn); err != nil {
		return err
	}
	first, err := g.follow()
	if err != nil {
		return err
	}
	return first.Failed.err()
}

// follow makes the command's callbacks until it has started or ended.
func (g *guest) follow() (toCaller, error) {
	c := g.command
	for {
		m, files, err := g.conn.Receive()
		switch {
		case errors.Is(err, io.EOF):
			return m, g.in.errorf(greeting.Died)
		case err != nil:
			return m, g.in.errorf("cannot be understood: %w", err)
		case m.Started, m.Failed != nil, m.Exit != nil:
			return m, nil
		case m.Terminal && len(files) == 1:
			c.Terminal.OnOpen(files[0])
		case m.Stopped:
			c.Terminal.OnStop()
		case m.Denial != nil:
			c.OnDenial(*m.Denial)
		case m.Text != "":
			_, _ = io.WriteString(c.Explain, m.Text) // a closed stderr must not disturb the command
		case m.Question != nil:
			g.ask(*m.Question)
		case g.questions[m.Withdrawn] != nil:
			g.questions[m.Withdrawn]()
			delete(g.questions, m.Withdrawn)
		}
	}
}

func (g *guest) ask(q question) {
	ctx, withdraw := context.WithCancel(context.Background())
	g.questions[q.ID] = withdraw
	g.asking.Go(func() {
		_ = g.conn.Send(toOwner{Answer: &answer{q.ID, g.command.Ask(ctx, q.Question)}}) // nobody is left to hear it
	})
}

func (g *guest) close() {
	g.conn.Close()
	for _, withdraw := range g.questions {
		withdraw()
	}
	g.asking.Wait()
}

// Signal implements sandbox.Process.
func (g *guest) Signal(sig syscall.Signal) error {
	if g.conn.Send(toOwner{Signal: sig}) != nil {
		return os.ErrProcessDone
	}
	return nil
}

// Wait implements sandbox.Process.
func (g *guest) Wait() (engine.Exit, error) {
	<-g.ended
	return g.exit, g.err
}
