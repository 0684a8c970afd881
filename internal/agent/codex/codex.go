// Package codex launches OpenAI's Codex. Its seam is a hook that replaces each command,
// and whose failure blocks the call. Codex skips a hook that it does not trust without
// a word, so it is asked at launch whether this one is in force.
package codex

import (
	"context"
	"fmt"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Agent is Codex.
var Agent = launch.Agent{
	Name: "codex", Title: "Codex", Package: "@openai/codex", Tested: "0.177.3", Manifest: "../package.json",
	Secrets: []string{"OPENAI_API_KEY", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"},
	Prepare: prepare,
}

var tools = map[string]launch.Tool{
	"Bash":        {Use: launch.Runs, Fields: []string{"command"}},
	"apply_patch": {Use: launch.Patches, Fields: []string{"command"}},
	"view_image":  {Use: launch.Reads, Fields: []string{"path"}},
}

type event struct {
	Name  string       `json:"hook_event_name"`
	Dir   string       `json:"cwd"`
	Tool  string       `json:"tool_name"`
	Input launch.Input `json:"tool_input"`
}

type reply struct {
	Specific specific `json:"hookSpecificOutput,omitzero"`
}

type specific struct {
	Event    string        `json:"hookEventName"`
	Decision launch.Action `json:"permissionDecision,omitempty"`
	Reason   string        `json:"permissionDecisionReason,omitempty"`
	Input    launch.Input  `json:"updatedInput,omitempty"`
	Context  string        `json:"additionalContext,omitempty"`
}

func prepare(ctx context.Context, l *launch.Launch) error {
	if err := refuse(l); err != nil {
		return err
	}
	home := l.Home("CODEX_HOME", ".codex")
	l.Options.Flags.AllowWrite = l.Values("--add-dir")
	l.Needs = launch.Needs{
		Folders:  launch.Under(home, "sessions", "archived_sessions", "log", "thread-writer-locks"),
		Files:    launch.Under(home, "auth.json*", ".credentials.json*", "*.sqlite*", "*.jsonl", "installation_id*", "version.json*", "models_cache.json*"),
		Expected: launch.Under(home, "tmp", "tmp/*", ".tmp*", "shell_snapshots"),
		Settings: launch.Under(home, "config.toml"),
		Hosts:    []string{"api.openai.com", "auth.openai.com", "chatgpt.com"},
		BaseURLs: []string{"OPENAI_BASE_URL"},
	}
	seam := launch.Seam{Tools: tools, Shell: l.Shell(), Rewrites: true}
	hook := launch.Hook(l, func(_ context.Context, e event, env launch.Env) (reply, error) {
		if e.Name != preTool {
			return reply{specific{Event: e.Name, Context: launch.Briefing}}, nil
		}
		v, err := l.Review(seam, launch.Call{Tool: e.Tool, Input: e.Input, Dir: e.Dir, Env: env})
		if v.Action == launch.Pass {
			return reply{}, err
		}
		return reply{specific{Event: e.Name, Decision: v.Action, Reason: v.Reason, Input: v.Input}}, err
	})
	options := hookOptions(hook)
	if err := checkHook(ctx, l, hook, options); err != nil {
		return err
	}
	// Deadbolt's socket is out of reach from Codex's own sandbox. The shared server
	// would outlive the launch, and may have been started without it.
	l.AddOptions(append(options, "-c", `sandbox_mode="danger-full-access"`)...)
	if !l.Has("--no-daemon") {
		l.Args = append([]string{"--no-daemon"}, l.Args...)
	}
	return nil
}

func refuse(l *launch.Launch) error {
	const (
		ownSandbox = "deadbolt takes the place of Codex's own sandbox, and cannot be reached from inside it"
		noHook     = "it could turn off the hook through which deadbolt confines commands"
	)
	if l.Env.Get("CODEX_EXEC_SERVER_URL") != "" {
		return fmt.Errorf("CODEX_EXEC_SERVER_URL cannot be used here: %s", launch.Elsewhere)
	}
	for _, mode := range l.Values("-s", "--sandbox") {
		if mode != "danger-full-access" {
			return fmt.Errorf("--sandbox %s cannot be used here: %s", report.Escape(mode), ownSandbox)
		}
	}
	for _, feature := range l.Values("--disable") {
		if strings.HasSuffix(feature, "hooks") {
			return fmt.Errorf("--disable %s cannot be used here: %s", report.Escape(feature), noHook)
		}
	}
	for _, setting := range l.Values("-c", "--config") {
		key, value, _ := strings.Cut(setting, "=")
		inTable := strings.HasPrefix(strings.TrimSpace(value), "{") && strings.Contains(value, "hooks")
		if strings.Contains(key, "hooks") || inTable {
			return fmt.Errorf("-c %s cannot be used here: %s\n  to fix it: put your own hooks in config.toml", report.Escape(key), noHook)
		}
	}
	return l.Refuse(map[string]string{
		"--approve-for-me": ownSandbox, "--full-auto": ownSandbox,
		"--remote": launch.Elsewhere, "--cloud": launch.Elsewhere, "agents": launch.Elsewhere, "queue": launch.Elsewhere,
		"remote-control": launch.Elsewhere, "exec-server": launch.Elsewhere, "app-server": launch.Elsewhere,
		"cloud": launch.Elsewhere, "mcp-server": launch.Elsewhere,
		"-C": launch.OtherPlace, "--cd": launch.OtherPlace, "--worktree": launch.OtherPlace,
	})
}
