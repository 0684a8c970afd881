// Package copilot launches GitHub's Copilot CLI. Its seam is a plugin's hook, which can
// ask and replace a command. A hook that crashes refuses the call. One that is skipped
// leaves it to Copilot's own prompts, so what would silence those is refused.
package copilot

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch/client"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Agent is Copilot CLI.
var Agent = launch.Agent{
	Name: "copilot", Title: "Copilot CLI", Package: "@github/copilot", Tested: "1.0.102",
	Secrets: []string{
		"COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN",
		"COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN", "COPILOT_PROVIDER_HEADERS",
	},
	Prepare: prepare,
}

var tools = map[string]launch.Tool{
	"bash":               {Use: launch.Runs, Fields: []string{"command"}},
	"view":               {Use: launch.Reads, Fields: []string{"path"}},
	"grep":               {Use: launch.Searches, Fields: []string{"path", "paths"}},
	"rg":                 {Use: launch.Searches, Fields: []string{"path", "paths"}},
	"glob":               {Use: launch.Searches, Fields: []string{"path", "paths"}},
	"create":             {Use: launch.Writes, Fields: []string{"path"}},
	"edit":               {Use: launch.Writes, Fields: []string{"path"}},
	"str_replace_editor": {Use: launch.Writes, Fields: []string{"path"}},
	"apply_patch":        {Use: launch.Patches, Fields: []string{"input", "patch"}},
	"web_fetch":          {Use: launch.Fetches, Fields: []string{"url"}},
}

type event struct {
	Dir   string          `json:"cwd"`
	Tool  string          `json:"toolName"` // none when a conversation starts
	Input json.RawMessage `json:"toolArgs"`
}

// input reads the arguments, which are an object, the text of one, or a bare patch.
func (e event) input() (in launch.Input, err error) {
	var text string
	if json.Unmarshal(e.Input, &text) != nil {
		return in, json.Unmarshal(e.Input, &in)
	}
	if json.Unmarshal([]byte(text), &in) != nil {
		in = launch.Input{"input": e.Input}
	}
	return in, nil
}

type reply struct {
	Decision launch.Action `json:"permissionDecision,omitempty"`
	Reason   string        `json:"permissionDecisionReason,omitempty"`
	Input    launch.Input  `json:"modifiedArgs,omitempty"`
	Context  string        `json:"additionalContext,omitempty"`
}

func prepare(ctx context.Context, l *launch.Launch) error {
	if err := refuseArguments(l); err != nil {
		return err
	}
	if err := checkHooksAreOn(l); err != nil {
		return err
	}
	home := l.Home("COPILOT_HOME", ".copilot")
	l.Notes, l.Options.Flags.AllowWrite = launch.Under(home, "session-state"), l.Values("--add-dir")
	l.Needs = launch.Needs{
		Folders:  launch.Under(home, "session-state", "logs"),
		Files:    launch.Under(home, "*.db*", "*.lock", "command-history-state.json*"),
		Read:     launch.Under(home, "config.json", "mcp-secrets", "mcp-oauth-config"),
		Hosts:    []string{"api.github.com", "*.githubcopilot.com"},
		BaseURLs: []string{"COPILOT_PROVIDER_BASE_URL"},
		Keep:     []string{"XDG_CACHE_HOME"}, // where it has unpacked itself
	}
	seam := launch.Seam{Tools: tools, Shell: l.Shell(), Rewrites: true, Asks: l.Has("--acp") || l.Interactive && !l.Has("-p", "--prompt")}
	hook := launch.Hook(l, func(_ context.Context, e event, env launch.Env) (reply, error) {
		if e.Tool == "" {
			return reply{Context: launch.Briefing}, nil
		}
		in, err := e.input()
		if err != nil {
			return reply{}, fmt.Errorf("the input of %s: %w", report.Escape(e.Tool), err)
		}
		v, err := l.Review(seam, launch.Call{Tool: e.Tool, Input: in, Dir: e.Dir, Env: env})
		return reply{Decision: v.Action, Reason: v.Reason, Input: v.Input}, err
	})
	handler := fmt.Sprintf(`[{"type":"command","bash":%s,"timeoutSec":%d}]`, launch.JSON("exec "+shell.Quote(hook)), client.HookTimeout)
	l.WriteFile("plugin/plugin.json", `{"name":"deadbolt","description":"The sandbox around shell commands","hooks":"hooks.json"}`)
	l.WriteFile("plugin/hooks.json", `{"version":1,"hooks":{"preToolUse":`+handler+`,"sessionStart":`+handler+`}}`)
	l.Args = append([]string{"--plugin-dir", l.Path("plugin"), "--no-sandbox"}, l.Args...)
	if err := makePluginData(l, home); err != nil {
		return err
	}
	if err := checkPlugin(ctx, l); err != nil {
		return err
	}
	return checkSetUp(l, home)
}

func refuseArguments(l *launch.Launch) error {
	const unguarded = "a command would run unconfined and unasked if Copilot CLI skipped deadbolt's hook\n" +
		"  to fix it: leave it out, since deadbolt approves commands itself; --allow-tool=write approves edits"
	if value := strings.ToLower(strings.TrimSpace(l.Env.Get("COPILOT_ALLOW_ALL"))); slices.Contains([]string{"true", "1", "yes", "on", "y"}, value) {
		return fmt.Errorf("COPILOT_ALLOW_ALL cannot be used here: %s", unguarded)
	}
	for _, list := range l.Lists("--allow-tool") {
		for tool := range strings.SplitSeq(list, ",") {
			if name, _, _ := strings.Cut(strings.TrimSpace(tool), "("); name == "shell" {
				return fmt.Errorf("--allow-tool shell cannot be used here: %s", unguarded)
			}
		}
	}
	return l.Refuse(map[string]string{
		"--allow-all-tools": unguarded, "--allow-all": unguarded, "--yolo": unguarded, "--assisted-approval": unguarded,
		"--connect": launch.Elsewhere, "--cloud": launch.Elsewhere, "app": launch.Elsewhere,
		"-C": launch.OtherPlace, "--worktree": launch.OtherPlace,
		"--sandbox":    "deadbolt takes the place of Copilot's own sandbox",
		"--config-dir": "set COPILOT_HOME instead, so that deadbolt protects that folder",
	})
}
