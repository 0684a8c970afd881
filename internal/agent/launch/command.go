package launch

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/call"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// Decide applies the rules to a command, and logs a refusal.
func (l *Launch) Decide(s *sandbox.Project, r approve.Request) (approve.Plan, error) {
	// Should the engine stop working, the command fails to start and nothing runs.
	r.Flags, r.SkipProbe = l.Options.Flags, l.engineWorks
	if l.Confined() {
		r.Env = l.Options.Env
	}
	plan, err := approve.Decide(s, r)
	if err != nil {
		return plan, err
	}
	wouldLeave := !plan.Sandboxed && (plan.Action == permission.Ask || plan.Route == permission.RouteOff)
	if l.Confined() && wouldLeave {
		plan = unasked(plan, r.Script, "a confined agent cannot give that")
	}
	if plan.Action == permission.Deny {
		recordRefusal(s, r.Script, plan)
	}
	return plan, nil
}

func recordRefusal(s *sandbox.Project, script string, plan approve.Plan) {
	Record(s, state.EventDenied, script, cmp.Or(plan.Rule.Value, "refused ("+plan.Route.String()+")"))
}

// unasked turns a question into a refusal that says what the user can do.
func unasked(plan approve.Plan, script, why string) approve.Plan {
	if plan.Route == permission.RouteSandbox {
		script = "deadbolt run -c " + shell.Quote(script)
	}
	plan.Action, plan.Default = permission.Deny, false
	plan.Reason = "it needs the user's approval, and " + why + " (it " + plan.Reason + ")"
	plan.Fix = "ask the user to run this in another terminal, in " + report.Escape(plan.Dir) + ": " + report.Escape(script)
	return plan
}

// Explain words a decision, with the way around a refusal.
func Explain(d permission.Decision) string {
	if d.Action == permission.Deny && d.Fix != "" {
		return d.Reason + "\n  " + d.Fix
	}
	return d.Reason
}

// withoutQuestion settles a plan for a seam that cannot ask.
func (l *Launch) withoutQuestion(s *sandbox.Project, plan approve.Plan, text string) approve.Plan {
	switch {
	case plan.Action != permission.Ask:
	case l.Prompts && plan.Routine():
		plan.Action = permission.Allow
	default:
		plan = unasked(plan, text, l.Agent.Title+" cannot ask for it here")
		recordRefusal(s, text, plan)
	}
	return plan
}

// Script is a command as it reaches an agent's shell.
type Script struct {
	Text string // as the model or the user wrote it

	// Args returns the command line that runs a text in the agent's way.
	Args func(text string) []string
}

// Gate decides about a script and runs it. No question can be put from an agent's
// shell, so what needs one must bring a ticket.
func (l *Launch) Gate(ctx context.Context, r remote.Request, script Script) (remote.Process, error) {
	s, err := l.Load()
	if err != nil {
		return nil, err
	}
	var plan approve.Plan
	if id, labelled := TicketID(script.Text); labelled {
		t, ok := l.Tickets.Redeem(id)
		if !ok {
			return Refused(r.Files[2], Spent)
		} else if strings.TrimSpace(t.Command) != strings.TrimSpace(script.Text) {
			return Refused(r.Files[2], Changed)
		}
		plan, script.Text = t.Plan, t.Original()
	} else {
		if plan, err = l.Decide(s, approve.Request{Script: script.Text, Dir: r.Dir, Env: r.Env}); err != nil {
			return nil, err
		}
		plan = l.withoutQuestion(s, plan, script.Text)
	}
	switch {
	case plan.Action == permission.Deny:
		return Refused(r.Files[2], Explain(plan.Decision))
	case !plan.Sandboxed:
		return l.Leave(ctx, s, r, script.Text, plan, script.Args(plan.Script))
	}
	return l.confine(ctx, s, r, script, plan.Hint)
}

// confine runs a script in the session, and prints all that the model should know.
func (l *Launch) confine(ctx context.Context, s *sandbox.Project, r remote.Request, script Script, hint string) (remote.Process, error) {
	var minor Relay
	explain := io.MultiWriter(&minor, r.Files[2])
	c := sandbox.Command{Args: script.Args(script.Text), Text: script.Text, Explain: explain, OnDenial: func(d report.Denial) {
		if d.Minor {
			minor.Add(d)
		}
	}}
	p, err := l.Start(ctx, s, r, c)
	if err != nil {
		return nil, err
	}
	return Then(p, func(exit engine.Exit) error {
		// After a failure they have been printed. A closed stderr is not the command's failure.
		if exit.Code == 0 && exit.Signal == 0 {
			_, _ = io.WriteString(r.Files[2], minor.Take(""))
		} else if hint != "" {
			fmt.Fprintln(r.Files[2], "deadbolt:", hint)
		}
		return nil
	}), nil
}

// Leave runs a command outside the sandbox, as its plan says. args is the command
// line that runs the plan's script in the agent's way.
func (l *Launch) Leave(ctx context.Context, s *sandbox.Project, r remote.Request, text string, plan approve.Plan, args []string) (remote.Process, error) {
	if l.Confined() {
		return l.leaveConfined(ctx, s, r, text)
	}
	if plan.Route == permission.RouteOwn {
		// Nothing that a project sets may change which state deadbolt works on.
		return nil, Become(s.Dirs.Env, "/bin/sh", "-c", "exec < /dev/null\n"+plan.Script)
	}
	Record(s, state.EventApproved, text, "outside the sandbox ("+plan.Route.String()+")")
	return nil, Become(approve.SharedTemp(s.Dirs, l.CommandEnv(s, r.Env)), args...)
}

// Become returns the error with which a handler has its caller run a program.
func Become(env Env, args ...string) error {
	return &call.BecomeError{Path: args[0], Args: args, Env: env}
}

// Then returns p, but with f called when it has ended.
func Then(p remote.Process, f func(engine.Exit) error) remote.Process { return followed{p, f} }

type followed struct {
	remote.Process
	then func(engine.Exit) error
}

func (f followed) Wait() (engine.Exit, error) {
	exit, err := f.Process.Wait()
	if err != nil {
		return exit, err
	}
	return exit, f.then(exit)
}

// ShellCall reads the arguments of a shell, "[OPTION…] -c TEXT [ARG…]", as a script
// for the real shell at path.
func ShellCall(path string, args []string) Script {
	i := slices.IndexFunc(args, func(arg string) bool { return arg == "-c" || arg == "-lc" })
	if i < 0 || i+1 == len(args) {
		return program(append([]string{path}, args...))
	}
	return Script{Text: args[i+1], Args: func(text string) []string {
		return slices.Concat([]string{path}, args[:i+1], []string{text}, args[i+2:])
	}}
}

// program returns a script that runs a command line as it is.
func program(args []string) Script {
	text := shell.Join(args)
	return Script{Text: text, Args: func(changed string) []string {
		if changed == text {
			return args
		}
		return []string{"/bin/sh", "-c", changed}
	}}
}
