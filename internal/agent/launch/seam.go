package launch

import (
	"context"
	"fmt"
	"os"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch/client"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// Seam is how an agent's tool calls reach the launcher. Its hook judges each call
// and may ask. Its shell judges each command again, so that a hook that is skipped
// opens nothing there.
type Seam struct {
	Tools map[string]Tool // the rest are left to the agent
	Shell string          // the program that commands must go to

	Rewrites bool // the agent's own shell is fixed, so the hook has it call Shell
	Asks     bool // the hook can put a question to the user
}

// Call is one use of a tool.
type Call struct {
	Tool  string
	Input Input
	Dir   string
	Env   Env // the hook's
}

// Shell returns a program that takes a shell's arguments and gives its script to Gate.
func (l *Launch) Shell() string {
	return l.Handle(client.Shell, func(ctx context.Context, r remote.Request) (remote.Process, error) {
		return l.Gate(ctx, r, ShellCall(shell.Find(), r.Args))
	})
}

// Review answers a hook. If the verdict has an Input, the call is to go on with that.
func (l *Launch) Review(seam Seam, c Call) (v Verdict, err error) {
	switch tool, known := seam.Tools[c.Tool]; {
	case !known:
	case tool.Use == Runs:
		v, err = l.reviewCommand(seam, tool.Fields[0], c)
	default:
		if tool.Use == Greps && !l.SearchIsConfined(c.Env) {
			tool.Use = Searches
		}
		if v, err = l.Judge(tool, c.Input, c.Dir); v.Action == Ask && !seam.Asks {
			v.Action = Deny
		}
	}
	if err != nil {
		return Verdict{}, fmt.Errorf("%s: %w", c.Tool, err)
	}
	if v.Reason != "" {
		v.Reason = "deadbolt: " + v.Reason
	}
	return v, nil
}

func (l *Launch) reviewCommand(seam Seam, field string, c Call) (Verdict, error) {
	// Without it, some agents turn to the system's shell.
	if _, err := os.Stat(seam.Shell); err != nil {
		return Verdict{}, fmt.Errorf("nothing would confine this command: %w", err)
	}
	texts, err := c.Input.Strings(field)
	if err != nil || len(texts) != 1 {
		return Verdict{Action: Deny, Reason: "found no command in this call"}, err
	}
	text := texts[0]
	if l.Tickets.Replayed(text) {
		return Verdict{Action: Deny, Reason: Replay}, nil
	}
	s, err := l.Load()
	if err != nil {
		return Verdict{}, err
	}
	plan, err := l.Decide(s, approve.Request{Script: text, Dir: c.Dir, Env: c.Env})
	if err != nil {
		return Verdict{}, err
	}
	if !seam.Asks {
		plan = l.withoutQuestion(s, plan, text)
	}
	v := Verdict{Action: Action(plan.Action.String()), Reason: Explain(plan.Decision)}
	switch plan.Action {
	case permission.Deny:
		return v, nil
	case permission.Ask:
		text = l.Tickets.Issue("", text, plan)
		v.Shown = report.Escape(texts[0])
	case permission.Allow:
	}
	if seam.Rewrites {
		// With exec, nothing that is typed into the agent's shell later finds it there.
		text = "exec " + shell.Quote(seam.Shell) + " -c " + shell.Quote(text)
	}
	if text != texts[0] {
		v.Input = c.Input.with(field, text)
	}
	return v, nil
}
