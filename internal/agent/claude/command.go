package claude

import (
	"errors"
	"fmt"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
)

// Claude Code's permission modes, where they change the answer.
const (
	modePlan    = "plan"
	modeAuto    = "auto"
	modeBypass  = "bypassPermissions"
	modeDontAsk = "dontAsk"
)

// judgeCommand decides about a shell command. One that stays in the sandbox is
// left as it is, so Claude Code applies the user's deny and ask rules to it too.
func (r *run) judgeCommand(e event, env launch.Env) (specific, error) {
	if env.Get(prefixVariable) != r.prefix {
		return refuse("nothing would confine this command: " + prefixVariable + " has been replaced, perhaps by managed settings"), nil
	}
	command, commandErr := launch.Member[string](e.Input, "command")
	escape, escapeErr := launch.Member[bool](e.Input, "dangerouslyDisableSandbox")
	background, backgroundErr := launch.Member[bool](e.Input, "run_in_background")
	if err := errors.Join(commandErr, escapeErr, backgroundErr); err != nil {
		return specific{}, fmt.Errorf("the input of %s: %w", e.Tool, err)
	}
	if command == "" {
		return r.judgeWebSocket(e)
	}
	if r.Tickets.Replayed(command) {
		return refuse(launch.Replay), nil
	}
	s, err := r.Load()
	if err != nil {
		return specific{}, err
	}
	rules := &s.Policy.Commands
	rules.DefaultMode = policy.Setting[string]{} // Claude Code applies its mode, which the user can change at any time
	if e.Mode == modePlan && rules.Mode.Value == policy.ModeAutoAllow {
		rules.Mode.Value = policy.ModeRegular
	}
	plan, err := r.Decide(s, approve.Request{Script: command, Dir: e.Dir, Env: env, Escape: escape, Background: background})
	if err != nil {
		return specific{}, err
	}
	answer := translate(plan.Decision, e.Mode)
	switch {
	case plan.Action == permission.Deny:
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
	r.callAfterBatch()
	answer.Input = e.Input
	answer.Input["command"] = launch.JSON(r.Tickets.Issue(e.ToolUse, command, plan))
	return answer, nil
}

// translate gives the hook's answer for a decision. An empty one leaves the
// command to Claude Code's normal flow, which also knows the read-only commands
// and what the user has approved in this conversation.
func translate(d permission.Decision, mode string) specific {
	bypassed := d.Default && mode == modeBypass
	switch {
	case d.Action == permission.Allow && mode == modePlan:
		return specific{}
	case d.Action == permission.Ask && (d.Routine() || bypassed):
		return specific{}
	}
	return specific{Decision: d.Action.String(), Reason: "deadbolt: " + launch.Explain(d)}
}
