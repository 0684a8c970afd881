package codex

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch/client"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const preTool = "PreToolUse"

func hookCommand(hook string) string { return "exec " + shell.Quote(hook) }

// hookOptions registers the hook, and trusts it for this launch. Codex knows a hook by
// the digest of its definition, as compact JSON with sorted keys.
func hookOptions(hook string) []string {
	options := []string{"--enable", "hooks"}
	var trust []string
	command := launch.Quote(hookCommand(hook))
	for _, h := range [...]struct{ event, key, matcher, onFailure string }{
		{preTool, "pre_tool_use", strings.Join(slices.Sorted(maps.Keys(tools)), "|"), "block"},
		{"SessionStart", "session_start", ".*", ""},
	} {
		var inTOML, inJSON string
		if h.onFailure != "" {
			inTOML, inJSON = fmt.Sprintf(`,onFailure=%q`, h.onFailure), fmt.Sprintf(`"onFailure":%q,`, h.onFailure)
		}
		options = append(options, "-c", fmt.Sprintf(`hooks.%s=[{matcher=%q,hooks=[{type="command",command=%s,timeout=%d%s}]}]`,
			h.event, h.matcher, command, client.HookTimeout, inTOML))
		definition := fmt.Appendf(nil, `{"event_name":%q,"hooks":[{"async":false,"command":%s,%s"timeout":%d,"type":"command"}],"matcher":%q}`,
			h.key, command, inJSON, client.HookTimeout, h.matcher)
		trust = append(trust, fmt.Sprintf(`"/<session-flags>/config.toml:%s:0:0"={enabled=true,trusted_hash="sha256:%x"}`, h.key, sha256.Sum256(definition)))
	}
	return append(options, "-c", "hooks.state={"+strings.Join(trust, ",")+"}")
}

// listedHook is a hook as Codex's server describes it.
type listedHook struct {
	EventName, Command, SourcePath, TrustStatus string
	Enabled                                     bool
}

// checkHook fails unless Codex, with these options, would call the hook before a tool.
func checkHook(ctx context.Context, l *launch.Launch, hook string, options []string) error {
	requests := `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"deadbolt","version":"1"}}}` + "\n" +
		`{"method":"initialized"}` + "\n" +
		`{"id":2,"method":"hooks/list","params":{"cwds":[` + launch.Quote(l.Dirs.Project) + `]}}` + "\n"
	var answer struct {
		ID     int
		Result struct {
			Data []struct{ Hooks []listedHook }
		}
	}
	err := l.Program.Converse(ctx, l.Dirs.Project, l.Env, requests, func(line []byte) bool {
		return json.Unmarshal(line, &answer) == nil && answer.ID == 2
	}, append([]string{"app-server"}, options...)...)
	if err != nil {
		return fmt.Errorf("ask Codex for its hooks: %w", err)
	}
	inForce := false
	for _, folder := range answer.Result.Data {
		for _, h := range folder.Hooks {
			switch runs := h.EventName == "preToolUse" && h.Enabled && (h.TrustStatus == "trusted" || h.TrustStatus == "managed"); {
			case runs && h.Command == hookCommand(hook):
				inForce = true
			case runs && !l.Confined():
				l.Notices = append(l.Notices, "if the hook in "+report.Escape(h.SourcePath)+
					" rewrites a command, Codex may run that unconfined: deadbolt confine codex holds even then")
			}
		}
	}
	if !inForce {
		return errors.New("the hook through which deadbolt confines commands would be skipped by Codex\n" +
			"  to fix it: allow other than managed hooks in its requirements.toml, or npm install --global " + l.Agent.Package + "@" + l.Agent.Tested)
	}
	return nil
}
