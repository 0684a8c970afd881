package claude

import (
	"encoding/json"
	"errors"
	"maps"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
)

// overlay is what deadbolt lays over the user's own --settings. The result is
// given to Claude Code as its flag scope, which outranks a project's files.
type overlay struct {
	hook      string            // the program to call
	pending   string            // exists while it has work to do after a batch of calls
	env       map[string]string // pinned variables
	deny, ask []string          // rules to add
}

type hookGroup struct {
	Matcher string        `json:"matcher,omitempty"`
	Hooks   []hookCommand `json:"hooks"`
}

type hookCommand struct {
	Type      string   `json:"type"`
	Command   string   `json:"command"`
	Args      []string `json:"args"` // with args, even none, no shell or prefix is involved
	Timeout   int      `json:"timeout"`
	OnFailure string   `json:"onFailure"`
}

// apply returns the settings for Claude Code. anchor is the folder to which
// paths in the user's are relative.
func (o overlay) apply(user object, anchor string) (object, error) {
	env, envErr := user.Child("env")
	for name, value := range o.env {
		env[name] = launch.JSON(value)
	}
	hooks, hooksErr := o.hooks(user)
	permissions, permissionsErr := o.permissions(user, anchor)

	merged := maps.Clone(user)
	merged["env"], merged["hooks"], merged["permissions"] = launch.JSON(env), launch.JSON(hooks), launch.JSON(permissions)
	// The user's sandbox settings go to deadbolt, which cannot run inside the
	// built-in sandbox.
	merged["sandbox"] = json.RawMessage(`{"enabled":false}`)
	merged["disableAllHooks"] = launch.JSON(false)
	// Sessions in other processes would outlive the run's folder.
	merged["disableAgentView"], merged["teammateMode"] = launch.JSON(true), launch.JSON("in-process")
	return merged, errors.Join(envErr, hooksErr, permissionsErr)
}

func (o overlay) hooks(user object) (object, error) {
	hooks, err := user.Child("hooks")
	for _, h := range [...]struct{ event, matcher, onFailure string }{
		{eventPreTool, "^(" + strings.Join(watchedTools(), "|") + ")$", "block"},
		{eventPostTool, "^(" + strings.Join(editTools(), "|") + ")$", "continue"},
		{eventSkillShell, "", "block"},
		{eventBatchDone, "", "continue"},
		{eventSessionStart, "", "continue"},
		{eventSubagentStart, "", "continue"},
		{eventSlashCommand, "", "continue"},
	} {
		groups, groupsErr := launch.Member[[]json.RawMessage](hooks, h.event)
		command := hookCommand{"command", o.hook, []string{}, 60, h.onFailure}
		if h.event == eventBatchDone { // which seldom has any, and sh starts in a quarter of deadbolt's time
			command.Command, command.Args = "/bin/sh", []string{"-c", `[ ! -e "$1" ] || exec "$0"`, o.hook, o.pending}
		}
		ours := hookGroup{h.matcher, []hookCommand{command}}
		hooks[h.event], err = launch.JSON(append(groups, launch.JSON(ours))), errors.Join(err, groupsErr)
	}
	return hooks, err
}

func (o overlay) permissions(user object, anchor string) (object, error) {
	permissions, err := user.Child("permissions")
	if err != nil {
		return nil, err
	}
	for list, extra := range map[string][]string{"allow": nil, "ask": o.ask, "deny": o.deny} {
		rules, err := rulesOf(user, list, anchor)
		if err != nil {
			return nil, err
		}
		if rules = append(rules, extra...); len(rules) > 0 {
			permissions[list] = launch.JSON(rules)
		}
	}
	return permissions, nil
}

// statusCommand is /deadbolt as the hook is told of it.
const statusCommand = "deadbolt:deadbolt"

// writePlugin defines /deadbolt. The hook answers it, so the text below reaches
// the model only if the hook did not run.
func writePlugin(l *launch.Launch) string {
	const skill = `---
name: deadbolt
description: Show the sandbox's mode and what it enforces
disable-model-invocation: true
---
Tell the user that deadbolt's hook did not answer, and that ` + "`deadbolt status`" + ` in a terminal shows the sandbox's state.
`
	l.WriteFile("plugin/.claude-plugin/plugin.json", `{"name":"deadbolt","description":"The sandbox around shell commands"}`)
	l.WriteFile("plugin/skills/deadbolt/SKILL.md", skill)
	return l.Path("plugin")
}
