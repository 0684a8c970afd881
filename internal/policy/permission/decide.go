package permission

import (
	"fmt"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/text"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Decide applies the rules, the mode and the escape hatch to one command.
func Decide(c policy.Commands, r Request) Decision {
	j := judge{Commands: c, req: r, script: parse(r.Script)}
	d := j.decide()
	if d.Action == Ask && c.DefaultMode.Value == "dontAsk" {
		d.Action, d.Default = Deny, false
		d.Reason += "; " + named("permissions.defaultMode is dontAsk", c.DefaultMode.Source)
	}
	d.Sandboxed = d.Route == RouteSandbox
	d.Reason, d.Fix, d.Hint = text.Escape(d.Reason), text.Escape(d.Fix), text.Escape(d.Hint)
	return d
}

type judge struct {
	policy.Commands
	req    Request
	script *script
}

func (j judge) decide() Decision {
	own := j.ownUse()
	d := j.route(own)
	if rule, ok := j.restricting(j.Deny, true); ok {
		return Decision{Action: Deny, Route: d.Route, Rule: rule, Reason: "denied by " + ruleName(rule)}
	}
	if reason, fix := j.refusal(d.Route, own); reason != "" {
		return Decision{Action: Deny, Route: d.Route, Reason: reason, Fix: fix}
	}
	var why string
	d.Action, why = j.act(&d, own)
	d.Reason = j.where(d.Route)
	if why != "" {
		d.Reason += "; " + why
	}
	return d
}

// route picks where the command would run.
func (j judge) route(own ownUse) Decision {
	switch {
	case own.alone:
		return Decision{Route: RouteOwn, Own: own.args}
	case j.req.Escape:
		return Decision{Route: RouteEscape}
	case j.Mode.Value == policy.ModeOff:
		return Decision{Route: RouteOff}
	}
	excluded, hint := j.exclusion()
	switch {
	case excluded:
		return Decision{Route: RouteExcluded, Programs: j.script.programs()}
	case j.req.Unavailable != "":
		return Decision{Route: RouteNoEngine}
	}
	return Decision{Route: RouteSandbox, Hint: hint}
}

// refusal says why the route is closed, if it is.
func (j judge) refusal(route Route, own ownUse) (reason, fix string) {
	strict := named("allowUnsandboxedCommands is false", j.NoEscape.Source)
	noEngine := "this host cannot make a sandbox (" + j.req.Unavailable + ") and "
	switch {
	case j.script.overNested:
		return fmt.Sprintf("it is nested more than %d levels deep", maxNesting), "split it into several commands, or keep inner results in variables"
	case j.req.Escape && j.NoEscape.Value:
		return "dangerouslyDisableSandbox is refused: " + strict,
			"run it in the sandbox, and allow the path or host that it needs"
	case route == RouteOwn:
		return "", ""
	case j.req.Unavailable != "" && j.FailIfUnavailable.Value && j.Mode.Value != policy.ModeOff:
		return noEngine + named("failIfUnavailable is true", j.FailIfUnavailable.Source), "deadbolt doctor"
	case route == RouteNoEngine && j.NoEscape.Value:
		return noEngine + strict, "deadbolt doctor"
	case route == RouteSandbox && own.name != "":
		return "`deadbolt " + own.name + "` needs deadbolt's state, which is hidden in the sandbox",
			"run it as a command of its own, with literal arguments and no pipe, && or variable"
	}
	return "", ""
}

// act chooses between Ask and Allow, and notes in d what decided.
func (j judge) act(d *Decision, own ownUse) (Action, string) {
	if own.changes && d.Route != RouteEscape {
		if own.name == "undo" {
			return Ask, "`deadbolt undo` replaces files with older ones"
		}
		if own.name == "review" {
			return Ask, "`deadbolt review` changes protected files"
		}
		if listed(own.name, "status why log doctor history diff") {
			return Ask, "`deadbolt " + own.name + "` could read files that the sandbox hides"
		}
		return Ask, "`deadbolt " + own.name + "` can change what the sandbox allows"
	}
	contained := d.Route == RouteSandbox || d.Route == RouteOwn
	auto := contained && j.Mode.Value == policy.ModeAutoAllow
	// A rule that asks about all of Bash is what auto-allow stands in for.
	if rule, ok := j.restricting(j.Ask, !auto); ok {
		d.Rule = rule
		return Ask, ruleName(rule) + " asks first"
	}
	switch {
	case d.Route == RouteEscape:
		return Ask, ""
	case j.req.Escape:
		return Ask, "dangerouslyDisableSandbox always asks"
	case d.Route == RouteOwn:
		return Allow, "it changes nothing"
	case j.script.tooDeep && len(shellRules(j.Deny, true))+len(shellRules(j.Ask, true)) > 0:
		return Ask, "it is nested too deeply to check against the rules"
	case auto:
		return Allow, "the mode is auto-allow"
	}
	if j.req.Doubt != "" {
		return Ask, j.req.Doubt
	}
	if rule, ok := j.suspected(); ok {
		d.Rule = rule
		return Ask, "after expansion it could match " + ruleName(rule)
	}
	rule, why, ok := j.allowing(d.Route == RouteSandbox)
	d.Rule, d.Default = rule, !ok
	if !ok {
		return Ask, why
	}
	return Allow, why
}

func (j judge) where(route Route) string {
	const outside = "runs outside the sandbox, unconfined: "
	switch route {
	case RouteExcluded:
		return outside + named("it is in excludedCommands", j.firstExclusion().Source)
	case RouteNoEngine:
		return outside + "this host cannot make a sandbox (" + j.req.Unavailable + ")"
	case RouteOff:
		return outside + named("the mode is off", j.Mode.Source)
	case RouteEscape:
		return outside + "dangerouslyDisableSandbox gives it all your files, credentials and network"
	case RouteOwn:
		return "runs deadbolt itself, outside the sandbox"
	default:
		return "runs in the sandbox"
	}
}

func ruleName(rule policy.Entry) string {
	return named("the rule "+text.Shorten(rule.Value), rule.Source)
}

func named(what string, source policy.Source) string {
	if source == (policy.Source{}) {
		return what
	}
	return what + " (" + source.String() + ")"
}
