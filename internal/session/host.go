//go:build linux || darwin

package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// caller is the process for which the owner runs a command. Errors in sending to it
// are ignored: they mean that it has gone, which ends the command.
type caller struct {
	*remote.Conn[toCaller, toOwner]
	lastQuestion atomic.Uint64
	open         sync.Map // from a question's ID to the channel for its answer
}

// host runs one command for a caller.
func (o *Owner) host(conn *remote.Conn[toCaller, toOwner]) {
	c := &caller{Conn: conn}
	ctx, gone := context.WithCancel(context.Background())
	defer gone()
	p, err := o.startFor(ctx, c)
	if err != nil {
		_ = c.Send(toCaller{Failed: failureOf(err)})
		return
	}
	_ = c.Send(toCaller{Started: true})
	go func() {
		defer gone()
		c.obey(p)
	}()
	status, err := p.Wait()
	_ = c.Send(toCaller{Exit: &exit{status, failureOf(err)}})
}

func (o *Owner) startFor(ctx context.Context, c *caller) (sandbox.Process, error) {
	first, open, err := c.Receive()
	defer remote.CloseAll(open) // the command has its own copies by then
	if err != nil || first.Exec == nil {
		return nil, o.errorf("did not get the command: %w", cmp.Or(err, errors.ErrUnsupported))
	}
	r := first.Exec
	command := c.command(r)
	if command.Files, err = remote.Unpack(open, r.Descriptors); err != nil {
		return nil, err
	}
	command.Agent = r.Agent
	return o.start(ctx, r.Options, command)
}

// run is startFor for a `deadbolt run` without flags or terminal.
func (o *Owner) run(ctx context.Context, r remote.Request) (remote.Process, error) {
	options := sandbox.Options{Project: r.Dir, Env: r.Env, Flags: settings.Flags{SandboxOnly: true}}
	return o.start(ctx, options, sandbox.Command{Args: r.Args, Files: r.Files, Attributes: &r.Attributes, Explain: r.Files[2]})
}

func (o *Owner) start(ctx context.Context, options sandbox.Options, command sandbox.Command) (sandbox.Process, error) {
	command.In, command.Agent = o.Lasting, cmp.Or(command.Agent, o.name)
	options.Env = append([]string{}, options.Env...) // nil would stand for the owner's
	options.Interactive = false
	s, err := o.Load(options)
	if err != nil {
		return nil, err
	}
	if s.Dirs.Project != o.dirs.Project {
		return nil, fmt.Errorf("the session belongs to the project %s", report.Escape(o.dirs.Project))
	}
	return s.Start(ctx, command)
}

// command returns the request with callbacks that reach the caller.
func (c *caller) command(r *request) sandbox.Command {
	command := sandbox.Command{Args: r.Args, Dir: r.Dir, Text: r.Text, Trace: r.Trace, Attributes: &r.Attributes}
	if r.Env != nil {
		command.Env = append([]string{}, *r.Env...)
	}
	if r.Terminal != nil {
		command.Terminal = &sandbox.Terminal{
			Terminal: *r.Terminal,
			OnStop:   func() { _ = c.Send(toCaller{Stopped: true}) },
			OnOpen: func(master *os.File) {
				defer master.Close()
				_ = c.Send(toCaller{Terminal: true}, master)
			},
		}
	}
	if r.Asks {
		command.Ask = c.ask
	}
	if r.TakesDenials {
		command.OnDenial = func(d report.Denial) { _ = c.Send(toCaller{Denial: &d}) }
	}
	if r.TakesText {
		command.Explain = textTo{c}
	}
	return command
}

// obey returns when the caller has gone.
func (c *caller) obey(p sandbox.Process) {
	for {
		m, extra, err := c.Receive()
		remote.CloseAll(extra)
		switch {
		case err != nil:
			return
		case m.Signal != 0:
			_ = p.Signal(m.Signal) // fails only if it has ended
		case m.Answer != nil:
			if waiting, ok := c.open.LoadAndDelete(m.Answer.Question); ok {
				waiting.(chan sandbox.Answer) <- m.Answer.Answer
			}
		}
	}
}

func (c *caller) ask(ctx context.Context, q sandbox.Question) sandbox.Answer {
	id, answered := c.lastQuestion.Add(1), make(chan sandbox.Answer, 1)
	c.open.Store(id, answered)
	defer c.open.Delete(id)
	defer func() { _ = c.Send(toCaller{Withdrawn: id}) }()
	_ = c.Send(toCaller{Question: &question{id, q}})
	select {
	case a := <-answered:
		return a
	case <-ctx.Done():
		return sandbox.Refuse
	}
}

type textTo struct{ *caller }

func (t textTo) Write(p []byte) (int, error) { return len(p), t.Send(toCaller{Text: string(p)}) }
