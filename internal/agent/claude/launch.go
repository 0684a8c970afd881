package claude

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Agent is Claude Code.
var Agent = launch.Agent{
	Name: "claude", Title: "Claude Code", Package: "@anthropic-ai/claude-code", Tested: "2.1.358", Manifest: "../package.json",
	Secrets: []string{
		"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS",
		"ANTHROPIC_AWS_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
		"CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_OAUTH_REFRESH_TOKEN", "CLAUDE_CODE_MESSAGING_TOKEN",
	},
	Prepare: func(ctx context.Context, l *launch.Launch) error { return (&run{Launch: l}).prepare(ctx) },
}

// run is one launch of Claude Code.
type run struct {
	*launch.Launch
	args    arguments
	prefix  string   // the link that gets each script
	shell   string   // bash or zsh
	config  string   // Claude Code's configuration folder
	temp    string   // where it keeps output and working-directory files
	notices []string // for the user, when a conversation starts

	denials      launch.Relay
	edits        launch.Edits
	conversation atomic.Pointer[string] // the ID of the latest one
	scratchpads  sync.Map               // the conversations whose scratchpad is open
}

// needs leaves out ~/.claude.json, which lists MCP servers, and the shell's
// snapshots, which an unconfined Claude Code could be sourcing.
func (r *run) needs() launch.Needs {
	in := func(names ...string) []string { return launch.Under(r.config, names...) }
	return launch.Needs{
		Folders:  append(in("projects", "sessions", "todos", "tasks", "plans", "debug", "file-history", "paste-cache", "agent-memory"), r.temp),
		Files:    in(".credentials.json*", "history.jsonl*", ".oauth_refresh.lock*", ".last-cleanup*"),
		Expected: in("plugins", "rm-guard", "shell-snapshots", "session-env", "backups"),
		Read:     []string{accountFile(r.Dirs, r.config)},
		Hosts:    []string{"api.anthropic.com", "platform.claude.com"},
		BaseURLs: []string{"ANTHROPIC_BASE_URL"},
	}
}

// suggestResume follows Claude Code's own hint, which resumes without deadbolt.
func (r *run) suggestResume() error {
	command := "deadbolt claude"
	if r.Confined() {
		command = "deadbolt confine claude"
	}
	if id := r.conversation.Load(); id != nil && r.Interactive {
		fmt.Fprintln(os.Stderr, "deadbolt: to resume in the sandbox:", command, "--resume", report.Quote(*id))
	}
	return nil
}

// findShell picks bash or zsh, as Claude Code would.
func findShell(env launch.Env) (string, error) {
	for _, name := range []string{env.Get("CLAUDE_CODE_SHELL"), env.Get("SHELL"), "bash", "zsh"} {
		if base := filepath.Base(name); !hasAnyPrefix(base, "bash", "zsh") {
			continue
		}
		if path, err := exec.LookPath(name); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", errors.New("found neither bash nor zsh, one of which Claude Code needs")
}

func configDir(s project.Dirs) string {
	if dir := fspath.ExpandHome(s.Getenv("CLAUDE_CONFIG_DIR"), s.Home); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return filepath.Join(s.Home, ".claude")
}
