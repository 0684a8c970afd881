package sandbox

import (
	"context"
	"errors"
	"fmt"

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
	r.holder.expose()
	r.memory.approved(q, answer == AllowAlways && q.Request == "")
	return true
}

func (r *Run) askOnTerminal(ctx context.Context, q Question) Answer {
	if <-r.started; r.process == nil {
		return Refuse
	}
	answer, err := q.answer(r.terminal.Ask(ctx, r.process, q.text()))
	if err != nil {
		r.report.Notice(err.Error())
	}
	return answer
}

func (q Question) text() string {
	if q.Request == "" {
		return "deadbolt: allow a connection to " + q.Target.String() + "?\n  y = for this run, a = always in this project, anything else refuses: "
	}
	text := "deadbolt: allow " + report.Escape(q.Request) + "?\n"
	if q.Reason != "" {
		text += "  " + report.Escape(q.Reason) + "\n"
	}
	return text + "  y = this once, anything else refuses: "
}

// answer reads what the user typed, or why nothing was.
func (q Question) answer(line string, err error) (Answer, error) {
	switch {
	case errors.Is(err, terminal.ErrNobody), errors.Is(err, context.Canceled):
	case err != nil:
		return Refuse, fmt.Errorf("no answer about %s: %w", q.Target, err)
	case line == "y" || line == "yes":
		return AllowOnce, nil
	case (line == "a" || line == "always") && q.Request == "":
		return AllowAlways, nil
	}
	return Refuse, nil
}
