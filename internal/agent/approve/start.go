package approve

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/scratch"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Command is a request together with the means to run it.
type Command struct {
	Request

	// With supplies the descriptors and callbacks. Its Args, Dir and Env are ignored.
	With sandbox.Command

	// Confirm puts an Ask to the user; its error says why nobody answered. If it
	// is nil, an interactive command asks on the terminal.
	Confirm func(context.Context, Plan) (bool, error)

	// Prelude is the caller's own shell text, which the rules do not see.
	Prelude string
}

// RefusedError means that the rules or the user did not let a command start.
type RefusedError struct{ Plan Plan }

func (e *RefusedError) Error() string {
	text := "refused: " + e.Plan.Reason
	if e.Plan.Fix != "" {
		text += "\n  what to do: " + e.Plan.Fix
	}
	return text
}

// Run is a started command.
type Run struct {
	Plan    Plan
	with    sandbox.Command
	process process
}

type process interface {
	Signal(syscall.Signal) error
	Wait() (engine.Exit, error)
}

// Start decides, asks at most once, and starts the command. It is killed when
// ctx ends.
func Start(ctx context.Context, s *sandbox.Project, c Command) (*Run, error) {
	p, err := decide(s, c.Request, nil)
	if err != nil {
		return nil, err
	}
	if p.Action != permission.Allow || !p.Sandboxed {
		// A prompt must say truly where the command will run.
		p, err = p.probed(s, c.Request)
	} else {
		// Trying the engine first would double the cost of the usual case.
		run, startErr := c.start(ctx, s, p)
		startErr = blameHost(s, startErr)
		unavailable, ok := errors.AsType[*engine.UnavailableError](startErr)
		if !ok {
			return run, startErr
		}
		p, err = decide(s, c.Request, unavailable)
	}
	if err == nil {
		err = c.admit(ctx, s, p)
	}
	if err != nil {
		return nil, err
	}
	return c.start(ctx, s, p)
}

// admit returns nil if the command may start, and logs all but the routine.
func (c Command) admit(ctx context.Context, s *sandbox.Project, p Plan) error {
	// Not the reason, which may quote the command: the log keeps only its first word.
	entry := state.Entry{Kind: report.KindExec, Target: c.Script, Event: state.EventApproved, Rule: logged(p)}
	if p.Rule.Value != "" {
		entry.Source = p.Rule.Source.String()
	}
	var err error
	switch {
	case p.Action == permission.Ask:
		err = c.confirm(ctx, p)
	case p.Action == permission.Deny && p.unavailable != nil && s.Policy.Commands.FailIfUnavailable.Value:
		return fmt.Errorf("failIfUnavailable is true (%s): %w", s.Policy.Commands.FailIfUnavailable.Source, p.unavailable)
	case p.Action == permission.Deny:
		err = &RefusedError{p}
	case p.Sandboxed || p.Route == permission.RouteOwn:
		return nil
	default:
		notice(c.With, "this "+p.Reason)
	}
	if err != nil {
		entry.Event = state.EventDenied
	}
	if err := state.NewLog(s.Dirs).Add(entry); err != nil {
		notice(c.With, "could not write the log: "+err.Error())
	}
	return err
}

func logged(p Plan) string {
	text := "in the sandbox"
	if !p.Sandboxed {
		text = "outside the sandbox (" + p.Route.String() + ")"
	}
	if p.Rule.Value != "" {
		text += ", under the rule " + p.Rule.Value
	}
	return text
}

func (c Command) confirm(ctx context.Context, p Plan) error {
	yes, err := false, errors.New("there is nobody to ask")
	switch {
	case c.Confirm != nil:
		yes, err = c.Confirm(ctx, p)
	case c.With.Interactive:
		yes, err = askOnTerminal(ctx, c.Script, p)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		p.Reason = "it needs approval, and " + err.Error() + " (it " + p.Reason + ")"
		p.Fix = unaskedFix(p)
	case !yes:
		p.Reason, p.Fix = "the user said no (it "+p.Reason+")", ""
	default:
		return nil
	}
	return &RefusedError{p}
}

func unaskedFix(p Plan) string {
	switch {
	case p.Route == permission.RouteEscape:
		return "run it in the sandbox, and allow the path or host that it needs"
	case p.Route == permission.RouteNoEngine:
		return "`deadbolt doctor` says what this host lacks"
	case p.Default:
		return "add a Bash(…) rule for it under permissions.allow"
	}
	return "have the user run it in a terminal"
}

func (c Command) start(ctx context.Context, s *sandbox.Project, p Plan) (*Run, error) {
	with := c.With
	with.Args = []string{shell.Find(), "-c", "--", c.Prelude + p.Script}
	with.Text, with.Dir, with.Env = c.Script, p.Dir, c.environment(s.Dirs).Env
	run := &Run{Plan: p, with: with}
	var err error
	if p.Sandboxed {
		run.process, err = s.Start(ctx, with)
	} else {
		if p.Route == permission.RouteOwn {
			with.Env = s.Dirs.Env
		} else {
			for _, line := range s.Notices {
				notice(with, line)
			}
			with.Env = SharedTemp(s.Dirs, with.Env)
		}
		run.process, err = startOutside(ctx, with)
	}
	if err != nil {
		return nil, err
	}
	return run, nil
}

// SharedTemp returns env with the sandbox's $TMPDIR, for a command that runs outside.
// An agent writes a file there with one command, and passes it to the next.
func SharedTemp(s project.Dirs, env []string) []string {
	release, err := scratch.Hold(s)
	if err != nil {
		return env // no sandboxed command can have left anything there
	}
	release()
	return engine.MergeEnv(env, []string{"TMPDIR=" + s.Temp})
}

// Signal sends a signal to the command; SIGKILL also ends what it started.
func (r *Run) Signal(sig syscall.Signal) error { return r.process.Signal(sig) }

// Wait returns when the command has ended. It is called once.
func (r *Run) Wait() (engine.Exit, error) {
	exit, err := r.process.Wait()
	if err == nil && exit.Code != 0 && r.Plan.Hint != "" {
		notice(r.with, r.Plan.Hint)
	}
	return exit, err
}

func notice(with sandbox.Command, line string) {
	if with.Explain != nil {
		fmt.Fprintln(with.Explain, "deadbolt: "+report.Escape(line))
	}
}
