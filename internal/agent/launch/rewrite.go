package launch

import (
	"context"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch/client"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// Rewriter is the seam of an agent whose hook can ask the user and replace a
// command, but whose shell is fixed.
type Rewriter struct {
	launch *Launch
	Shell  string // takes "-c TEXT", and judges nothing: the hook has
}

// Rewriter makes the shell that rewritten commands call.
func (l *Launch) Rewriter() Rewriter {
	w := Rewriter{launch: l}
	w.Shell = l.Handle(client.Shell, w.run)
	return w
}

// Judge decides about a command, and returns the one to run in its place.
func (w Rewriter) Judge(text, dir string, env Env) (v Verdict, rewritten string, err error) {
	l := w.launch
	if l.Tickets.Replayed(text) {
		return Verdict{Action: Deny, Reason: Replay}, "", nil
	}
	s, err := l.Load()
	if err != nil {
		return v, "", err
	}
	plan, err := l.Decide(s, approve.Request{Script: text, Dir: dir, Env: env})
	if err != nil {
		return v, "", err
	}
	v = Verdict{Action: Action(plan.Action.String()), Reason: Explain(plan.Decision)}
	if plan.Action == permission.Deny {
		return v, "", nil
	}
	if !plan.Sandboxed {
		text = l.Tickets.Issue("", text, plan)
	}
	return v, "exec " + shell.Quote(w.Shell) + " -c " + shell.Quote(text), nil
}

func (w Rewriter) run(ctx context.Context, r remote.Request) (remote.Process, error) {
	l := w.launch
	script, err := ShellCall(shell.Find(), r.Args)
	if err != nil {
		return nil, err
	}
	s, err := l.Load()
	if err != nil {
		return nil, err
	}
	id, labelled := TicketID(script.Text)
	if !labelled {
		return l.confine(ctx, s, r, script, "")
	}
	switch t, ok := l.Tickets.Redeem(id); {
	case !ok:
		return Refused(r.Files[2], Spent)
	case t.Command != script.Text:
		return Refused(r.Files[2], Changed)
	default:
		return l.Leave(ctx, s, r, t.Original(), t.Plan, script.Args(t.Plan.Script))
	}
}
