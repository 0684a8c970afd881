package sandbox

import (
	"context"
	"errors"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Question asks about a connection or a request, which waits for the answer.
type Question struct {
	Target  policy.Target
	Request string // "METHOD URL" if it is about one request to an approved host
	Reason  string // why that request needs approval
}

// Answer is the user's decision.
type Answer uint8

// The answers. For a request, both approvals cover that request only.
const (
	Refuse Answer = iota
	AllowOnce
	AllowAlways
)

// canAsk reports whether there is anybody to ask.
func (r *Run) canAsk() bool { return r.command.Ask != nil || r.terminal != nil }

// ask puts a question and records an approval.
func (r *Run) ask(ctx context.Context, q Question) bool {
	var answer Answer
	if r.command.Ask != nil {
		answer = r.command.Ask(ctx, q)
	} else {
		answer = r.askOnTerminal(ctx, q)
	}
	if answer != AllowOnce && answer != AllowAlways {
		return false
	}
	r.memory.approved(q, answer == AllowAlways && q.Request == "")
	return true
}

func (r *Run) askOnTerminal(ctx context.Context, q Question) Answer {
	if <-r.started; r.process == nil {
		return Refuse
	}
	text := "deadbolt: allow a connection to " + q.Target.String() + "?\n  y = for this run, a = always in this project, anything else refuses: "
	if q.Request != "" {
		text = "deadbolt: allow " + report.Escape(q.Request) + "?\n"
		if q.Reason != "" {
			text += "  " + report.Escape(q.Reason) + "\n"
		}
		text += "  y = this once, anything else refuses: "
	}
	line, err := r.terminal.Ask(ctx, r.process, text)
	switch {
	case errors.Is(err, terminal.ErrNobody), errors.Is(err, context.Canceled):
	case err != nil:
		r.report.Notice("no answer about " + q.Target.String() + ": " + err.Error())
	case line == "y" || line == "yes":
		return AllowOnce
	case (line == "a" || line == "always") && q.Request == "":
		return AllowAlways
	}
	return Refuse
}
