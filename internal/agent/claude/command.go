package claude

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
)

// Claude Code's permission modes, where they change the answer.
const (
	modePlan    = "plan"
	modeBypass  = "bypassPermissions"
	modeDontAsk = "dontAsk"
)

// judgeCommand decides about a shell command. One that stays in the sandbox is
// left as it is, so Claude Code applies the user's deny and ask rules to it too.
func (r run) judgeCommand(e event) (specific, error) {
	if r.env.get(prefixVariable) != r.path(ShellLink) {
		return refuse("nothing would confine this command: " + prefixVariable + " has been replaced, perhaps by managed settings"), nil
	}
	command, commandErr := member[string](e.Input, "command")
	escape, escapeErr := member[bool](e.Input, "dangerouslyDisableSandbox")
	background, backgroundErr := member[bool](e.Input, "run_in_background")
	if err := errors.Join(commandErr, escapeErr, backgroundErr); err != nil {
		return specific{}, fmt.Errorf("the input of %s: %w", e.Tool, err)
	}
	if command == "" { // a Monitor on a WebSocket, which Claude Code opens itself
		return specific{}, nil
	}
	if replays, err := r.replays(command); replays || err != nil {
		return refuse("a ticket is good only for the call it was issued to: send the command without it"), err
	}
	s, err := r.load()
	if err != nil {
		return specific{}, err
	}
	rules := &s.Policy.Commands
	rules.DefaultMode = policy.Setting[string]{} // Claude Code applies its mode, which the user can change at any time
	if e.Mode == modePlan && rules.Mode.Value == policy.ModeAutoAllow {
		rules.Mode.Value = policy.ModeRegular
	}
	plan, err := approve.Decide(s, approve.Request{
		Script: command, Dir: e.Dir, Env: r.env, Escape: escape, Background: background,
		Flags: r.options(r.env).Flags, SkipProbe: r.EngineWorks,
	})
	if err != nil {
		return specific{}, err
	}
	answer := translate(plan.Decision, e.Mode)
	switch {
	case plan.Action == permission.Deny:
		record(s, state.EventDenied, command, cmp.Or(plan.Rule.Value, "refused ("+plan.Route.String()+")"))
		return answer, nil
	case e.Name == eventSkillShell:
		// Here a hook can neither ask nor rewrite, so the prefix will confine it.
		if plan.Action == permission.Ask && plan.Rule.Value != "" {
			return refuse(plan.Reason + ", and a skill's inline command cannot ask"), nil
		}
		return specific{}, nil
	case plan.Sandboxed:
		if plan.Hint != "" {
			answer.Context = "deadbolt: " + plan.Hint
		}
		return answer, nil
	}
	labelled, err := r.issue(e.ToolUse, command, plan)
	answer.Input = e.Input
	answer.Input["command"] = encode(labelled)
	return answer, err
}

// translate gives the hook's answer for a decision. An empty one leaves the
// command to Claude Code's normal flow, which also knows the read-only commands
// and what the user has approved in this conversation.
func translate(d permission.Decision, mode string) specific {
	reason := "deadbolt: " + d.Reason
	switch {
	case d.Action == permission.Deny && d.Fix != "":
		reason += "\n  " + d.Fix
	case d.Action == permission.Allow && mode == modePlan:
		return specific{}
	case d.Action == permission.Ask && d.Default && (d.Sandboxed || d.Route == permission.RouteOff || mode == modeBypass):
		return specific{}
	}
	return specific{Decision: d.Action.String(), Reason: reason}
}
