package deadbolt

import (
	"context"
	"errors"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// Gate returns the Cmd for an agent's shell command, which has to pass the
// permission rules first. Unlike one from [Command] it may run outside the
// sandbox, where the settings or [Cmd.Confirm] say so. Args must stay empty.
func Gate(ctx context.Context, script string) *Cmd {
	return &Cmd{ctx: ctx, gated: true, script: script}
}

// Decision is what the permission rules say about a command. Its texts are safe
// to print.
type Decision struct {
	Action    string `json:"decision"`  // "allow", "ask" or "deny"
	Sandboxed bool   `json:"sandboxed"` // false if it would run unconfined
	Reason    string `json:"reason"`

	// Prompt is, for "ask", the whole question in a few lines.
	Prompt string `json:"-"`
}

// Decide returns what Start would decide about a Cmd from [Gate]. It runs
// nothing and asks nobody.
func (c *Cmd) Decide() (Decision, error) {
	if !c.gated {
		return Decision{}, errors.New("deadbolt: Decide needs a Cmd from Gate")
	}
	options, _, err := c.placed()
	if err != nil {
		return Decision{}, err
	}
	options.Interactive = false
	s, err := sandbox.Load(options)
	if err != nil {
		return Decision{}, err
	}
	plan, err := approve.Decide(s, c.request())
	if err != nil {
		return Decision{}, err
	}
	return c.decision(plan), nil
}

func (c *Cmd) request() approve.Request {
	return approve.Request{Script: c.script, Dir: c.Dir, Env: c.Env, Escape: c.DangerouslyDisableSandbox, Flags: c.options().Flags}
}

func (c *Cmd) decision(p approve.Plan) Decision {
	d := Decision{Action: p.Action.String(), Sandboxed: p.Sandboxed, Reason: p.Reason}
	if d.Action == "ask" {
		d.Prompt = approve.Prompt(c.script, p)
	}
	return d
}

func (c *Cmd) startGated(s *sandbox.Project, with sandbox.Command) (*approve.Run, error) {
	with.Agent = "gate"
	command := approve.Command{Request: c.request(), With: with}
	if c.Confirm != nil {
		command.Confirm = func(ctx context.Context, p approve.Plan) (bool, error) { return c.Confirm(ctx, c.decision(p)), nil }
	}
	return approve.Start(c.ctx, s, command)
}
