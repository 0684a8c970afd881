package deadbolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/session"
)

// Cmd is a command to run in a sandbox. It cannot be reused.
type Cmd struct {
	// Args holds the program, which is looked up inside the sandbox, and its arguments.
	Args []string

	// Dir is the working directory. If it is empty, that is Config.Project, or
	// else the calling process's.
	Dir string

	// Env is the environment before credentials are taken out. If it is nil,
	// it is the calling process's, which in any case says where the home folder
	// and the settings are.
	Env []string

	// These are as in os/exec. The command gets no other descriptor.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	ExtraFiles     []*os.File

	Config Config

	// Session, if not nil, is where the command runs. What it leaves running then
	// stays, and Wait returns when its own process has ended.
	Session *Session

	// Ask decides about a host that no rule covers, while the connection waits.
	// If it is nil such a host is refused, unless Interactive finds a terminal.
	Ask func(context.Context, Question) Answer

	// OnDenial is called once for each distinct denial, one call at a time, and
	// never after Wait has returned.
	OnDenial func(Denial)

	// Explain, if not nil, gets deadbolt's notices and denials as text.
	Explain io.Writer

	// Trace reports blocked reads too, at a cost for every file opened.
	Trace bool

	// Interactive makes the command the foreground job of the calling process:
	// it gets its terminal and signals, and the user is asked there. Otherwise
	// the command has no controlling terminal.
	Interactive bool

	// Confirm decides, for a Cmd from [Gate], about a command that the rules
	// want approved. If it is nil such a command is refused, unless Interactive
	// finds a terminal.
	Confirm func(context.Context, Decision) bool

	// DangerouslyDisableSandbox makes a Cmd from [Gate] ask to run unconfined.
	DangerouslyDisableSandbox bool

	ctx     context.Context
	gated   bool
	script  string
	run     process
	streams streams
	used    bool
	waited  bool
}

type process interface {
	Signal(syscall.Signal) error
	Wait() (engine.Exit, error)
}

// Command returns the Cmd for a program and its arguments, which always runs in
// the sandbox. When ctx ends, it and everything it started are killed.
func Command(ctx context.Context, name string, arg ...string) *Cmd {
	return &Cmd{Args: append([]string{name}, arg...), ctx: ctx}
}

// Start builds the sandbox and starts the command. After an error nothing has
// run; otherwise Wait must be called.
func (c *Cmd) Start() error {
	if c.used {
		return errors.New("deadbolt: Cmd was already started")
	}
	if c.used = true; c.ctx == nil {
		c.ctx = context.Background()
	}
	switch {
	case c.DangerouslyDisableSandbox && !c.gated:
		return errors.New("deadbolt: DangerouslyDisableSandbox needs a Cmd from Gate")
	case c.gated && len(c.Args) > 0:
		return errors.New("deadbolt: a Cmd from Gate takes no Args")
	}
	command, err := c.command()
	var run process
	if err == nil {
		run, err = c.start(command)
	}
	if err == nil {
		c.run = run
	}
	c.streams.started(err == nil)
	return publicError(err)
}

func (c *Cmd) start(command sandbox.Command) (process, error) {
	options, in, err := c.placed()
	if err != nil {
		return nil, err
	}
	command.In = in
	// The owner reads the settings, unless this process has to decide or ask by them.
	if named, ok := in.(session.Named); ok && !c.gated && !c.mayAsk() {
		options.Env = os.Environ()
		return named.Start(c.ctx, options, command)
	}
	load := sandbox.Load
	if owner, ok := in.(*session.Owner); ok {
		load, options.Env = owner.Load, os.Environ()
	}
	s, err := load(options)
	switch {
	case err != nil:
		return nil, err
	case c.gated:
		return c.startGated(s, command)
	}
	return s.Start(c.ctx, command)
}

// placed returns the options for the command's project, and its session if it has one.
func (c *Cmd) placed() (o sandbox.Options, in sandbox.Place, err error) {
	if o = c.options(); c.Session == nil {
		return o, nil, nil
	}
	in, o.Project, err = c.Session.open(o.Project)
	if own := c.Config.Project; err == nil && own != "" {
		if own, err = filepath.Abs(own); err == nil && fspath.Real(own) != o.Project {
			err = fmt.Errorf("deadbolt: the Session belongs to the project %s, not to %s", o.Project, own)
		}
	}
	return o, in, err
}

func (c *Cmd) mayAsk() bool {
	if !c.Interactive {
		return false
	}
	t := terminal.Open()
	defer t.Close()
	return t.InForeground()
}

func (c *Cmd) command() (sandbox.Command, error) {
	files, explain, err := c.streams.open(c.Stdin, c.Stdout, c.Stderr, c.Explain)
	command := sandbox.Command{
		Args: c.Args, Dir: c.Dir, Env: slices.Clone(c.Env), Files: append(files, c.ExtraFiles...),
		Interactive: c.Interactive, Trace: c.Trace, Explain: explain,
	}
	if c.Ask != nil {
		command.Ask = func(ctx context.Context, q sandbox.Question) sandbox.Answer {
			return c.Ask(ctx, Question{Host: q.Target.String(), Request: q.Request, Reason: q.Reason}).internal()
		}
	}
	if c.OnDenial != nil {
		command.OnDenial = func(d report.Denial) { c.OnDenial(publicDenial(d)) }
	}
	return command, err
}

// Wait returns when the command and, unless it runs in a [Session], all that it
// started have ended. If the command failed, the error is an [*ExitError]; if the context ended it, the
// error also matches the context's.
func (c *Cmd) Wait() error {
	if c.run == nil || c.waited {
		return errors.New("deadbolt: Cmd is not running")
	}
	c.waited = true
	exit, err := c.run.Wait()
	copyErr := c.streams.wait(c.ctx)
	switch {
	case err != nil:
		return err
	case exit.Signal == syscall.SIGKILL && c.ctx.Err() != nil:
		return errors.Join(c.ctx.Err(), newExitError(exit))
	case exit.Code != 0 || exit.Signal != 0:
		return newExitError(exit)
	}
	return copyErr
}

// Run is Start and then Wait.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Output runs the command and returns its standard output.
func (c *Cmd) Output() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("deadbolt: Stdout is already set")
	}
	var out bytes.Buffer
	c.Stdout = &out
	err := c.Run()
	return out.Bytes(), err
}

// CombinedOutput runs the command and returns its standard output and error.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	if c.Stdout != nil || c.Stderr != nil {
		return nil, errors.New("deadbolt: Stdout or Stderr is already set")
	}
	var out bytes.Buffer
	c.Stdout, c.Stderr = &out, &out
	err := c.Run()
	return out.Bytes(), err
}

// Signal sends a signal to the started command. [os.Kill] also ends all that it
// started.
func (c *Cmd) Signal(sig os.Signal) error {
	number, ok := sig.(syscall.Signal)
	if c.run == nil || !ok || number <= 0 {
		return errors.New("deadbolt: Cmd is not running, or there is no such signal")
	}
	return c.run.Signal(number)
}
