// Package gemini launches Google's Gemini CLI. Its seam is the first bash on PATH,
// since a hook that fails lets the call go on. The hook adds what the shell cannot do:
// it asks the user, and judges the file and fetch tools.
package gemini

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch/client"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// Agent is Gemini CLI.
var Agent = launch.Agent{
	Name: "gemini", Title: "Gemini CLI", Package: "@google/gemini-cli", Tested: "0.72.0", Manifest: "../package.json",
	Secrets: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_ACCESS_TOKEN", "GEMINI_CLI_CUSTOM_HEADERS"},
	Prepare: prepare,
}

const (
	shellTool    = "run_shell_command"
	shimVariable = "DEADBOLT_GEMINI_SHIM" // shows the hook that Gemini has started it through the shim
)

var tools = map[string]launch.Tool{
	shellTool:         {Use: launch.Runs, Fields: []string{"command"}},
	"read_file":       {Use: launch.Reads, Fields: []string{"file_path"}},
	"list_directory":  {Use: launch.Reads, Fields: []string{"dir_path"}},
	"read_many_files": {Use: launch.Searches, Fields: []string{"include"}},
	"grep_search":     {Use: launch.Searches, Fields: []string{"dir_path"}},
	"glob":            {Use: launch.Searches, Fields: []string{"dir_path"}},
	"write_file":      {Use: launch.Writes, Fields: []string{"file_path"}},
	"replace":         {Use: launch.Writes, Fields: []string{"file_path"}},
	"web_fetch":       {Use: launch.Fetches, Fields: []string{"prompt", "url"}},
}

// allowCommands takes away Gemini's own question, except in its plan mode. At the
// lowest priority, it leaves the user's rules in force.
const allowCommands = `[[rule]]
toolName = "run_shell_command"
decision = "allow"
priority = 0
modes = ["default", "autoEdit"]
allowRedirection = true
allowCommandSubstitution = true
`

type event struct {
	Name  string       `json:"hook_event_name"`
	Dir   string       `json:"cwd"`
	Tool  string       `json:"tool_name"`
	Input launch.Input `json:"tool_input"`
}

type reply struct {
	Decision launch.Action `json:"decision,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	Message  string        `json:"systemMessage,omitempty"` // shown with the question
	Specific struct {
		Event   string       `json:"hookEventName"`
		Input   launch.Input `json:"tool_input,omitempty"`
		Context string       `json:"additionalContext,omitempty"`
	} `json:"hookSpecificOutput"`
}

func prepare(_ context.Context, l *launch.Launch) error {
	const ownSandbox = "deadbolt takes the place of Gemini's own sandbox"
	if err := l.Refuse(map[string]string{"-s": ownSandbox, "--sandbox": ownSandbox, "-w": launch.OtherPlace, "--worktree": launch.OtherPlace}); err != nil {
		return err
	}
	for _, list := range l.Values("--include-directories") {
		l.Options.Flags.AllowWrite = append(l.Options.Flags.AllowWrite, strings.Split(list, ",")...)
	}
	// With nobody to answer, Gemini would wait for ever.
	seam := launch.Seam{Tools: tools, Asks: l.Interactive && !l.Has("-p", "--prompt")}
	seam.Shell = l.Shim("bash", l.Handle(client.Shell, func(ctx context.Context, r remote.Request) (remote.Process, error) {
		return runShell(ctx, l, r)
	}))
	hook := launch.Hook(l, func(_ context.Context, e event, env launch.Env) (r reply, err error) {
		if r.Specific.Event = e.Name; e.Name != beforeTool {
			r.Specific.Context = launch.Briefing
			return r, nil
		}
		if e.Tool == shellTool && env.Get(shimVariable) == "" {
			return r, errors.New("nothing would confine this command: Gemini CLI did not find deadbolt's bash on PATH")
		}
		v, err := l.Review(seam, launch.Call{Tool: e.Tool, Input: e.Input, Dir: e.Dir, Env: env})
		if r.Decision, r.Reason, r.Specific.Input = v.Action, v.Reason, v.Input; v.Action == launch.Ask {
			r.Message = v.Reason
		}
		return r, err
	})
	rules := l.WriteFile("policy.toml", allowCommands)
	if l.Has("--policy") { // which hides the setting
		l.AddOptions("--policy", rules)
	}
	h, err := newHome(l)
	if err != nil {
		return err
	}
	l.Defer(h.close)
	l.Notes = append(launch.Under(h.real, "tmp"), filepath.Join(h.real, "GEMINI.md"))
	l.Setenv("GEMINI_SANDBOX", "false")
	// A project's .env fills in what is unset, and the hook's shell would run this file.
	if _, set := l.Env.Lookup("BASH_ENV"); !set {
		l.Setenv("BASH_ENV", "")
		l.Private = append(l.Private, "BASH_ENV")
	}
	return errors.Join(h.link(), h.writeSettings(hook, rules))
}
