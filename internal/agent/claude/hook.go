package claude

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// The events that the hook is registered for.
const (
	eventPreTool       = "PreToolUse"
	eventPostTool      = "PostToolUse"
	eventSkillShell    = "PreSkillShellCommand"
	eventBatchDone     = "PostToolBatch"
	eventSessionStart  = "SessionStart"
	eventSubagentStart = "SubagentStart"
	eventSlashCommand  = "UserPromptExpansion"
)

func shellTools() []string { return []string{"Bash", "Monitor"} }

// powerShell does not go through the prefix.
const powerShell = "PowerShell"

func watchedTools() []string {
	return slices.Concat(shellTools(), slices.Sorted(maps.Keys(ownTools)), []string{powerShell})
}

func editTools() []string {
	return slices.DeleteFunc(watchedTools(), func(name string) bool { return ownTools[name].Use != launch.Writes })
}

// event is what Claude Code sends to a hook.
type event struct {
	Name      string `json:"hook_event_name"`
	Session   string `json:"session_id"`
	Dir       string `json:"cwd"`
	Mode      string `json:"permission_mode"`
	Tool      string `json:"tool_name"`
	ToolUse   string `json:"tool_use_id"`
	Input     object `json:"tool_input"`
	Command   string `json:"command_name"`
	ToolCalls []struct {
		ToolUse  string          `json:"tool_use_id"`
		Response json.RawMessage `json:"tool_response"`
	} `json:"tool_calls"`
}

// reply is a hook's answer. The zero value leaves all to Claude Code.
type reply struct {
	Block    string   `json:"decision,omitempty"`
	Reason   string   `json:"reason,omitempty"`
	Message  string   `json:"systemMessage,omitempty"` // for the user
	Specific specific `json:"hookSpecificOutput,omitzero"`
}

type specific struct {
	Event      string `json:"hookEventName"`
	Decision   string `json:"permissionDecision,omitempty"`
	Reason     string `json:"permissionDecisionReason,omitempty"`
	Input      object `json:"updatedInput,omitempty"`
	Context    string `json:"additionalContext,omitempty"` // for the model
	HidePrompt bool   `json:"suppressOriginalPrompt,omitempty"`
}

// answer is the hook.
func (r *run) answer(ctx context.Context, e event, env launch.Env) (reply, error) {
	switch e.Name {
	case eventPreTool, eventSkillShell:
		verdict, err := r.judge(e, env)
		if verdict.Decision == "ask" && e.Mode == modeDontAsk {
			// Claude Code would show a hook's question even in this mode.
			verdict = specific{Decision: "deny", Reason: verdict.Reason + "; that needs approval, and the permission mode is dontAsk"}
		}
		verdict.Event = e.Name
		return reply{Specific: verdict}, err
	case eventPostTool:
		return reply{Message: r.edits.Done(e.ToolUse)}, nil
	case eventBatchDone:
		return r.afterBatch(e), nil
	case eventSessionStart:
		r.conversation.Store(&e.Session)
		return reply{Message: strings.TrimSpace(lines(r.notices)), Specific: specific{Event: e.Name, Context: briefing}}, nil
	case eventSubagentStart:
		return reply{Specific: specific{Event: e.Name, Context: briefing}}, nil
	case eventSlashCommand:
		if e.Command != statusCommand {
			return reply{}, nil
		}
		// Blocking is how a hook answers the user without calling the model.
		return reply{Block: "block", Reason: r.status(ctx), Specific: specific{Event: e.Name, HidePrompt: true}}, nil
	}
	return reply{}, fmt.Errorf("unexpected event %q from Claude Code", e.Name)
}

func (r *run) judge(e event, env launch.Env) (specific, error) {
	if slices.Contains(shellTools(), e.Tool) {
		return r.judgeCommand(e, env)
	}
	if tool, ok := ownTools[e.Tool]; ok {
		r.edits.Before(r.Launch, e.ToolUse, e.Tool, tool, launch.Input(e.Input), e.Dir)
		return r.judgeTool(e, tool, env)
	}
	return refuse(e.Tool + " would run outside the sandbox: use Bash"), nil
}

const pendingFile = "pending"

// callAfterBatch has the hook called for afterBatch. Should that fail, a denial is
// still in the command's output.
func (r *run) callAfterBatch() { _ = os.WriteFile(r.Path(pendingFile), nil, 0o600) }

func (r *run) keepDenial(d report.Denial) {
	r.denials.Add(d)
	r.callAfterBatch()
}

// afterBatch runs when the model is about to read the results of its calls. It
// withdraws the tickets of those that were refused, and adds the denials that
// the results lack.
func (r *run) afterBatch(e event) reply {
	_ = os.Remove(r.Path(pendingFile)) // first, so that a denial that comes meanwhile makes it again
	var results strings.Builder
	for _, call := range e.ToolCalls {
		var text string
		if json.Unmarshal(call.Response, &text) == nil {
			results.WriteString(text)
		}
		r.Tickets.Withdraw(call.ToolUse)
		r.edits.Withdraw(call.ToolUse)
	}
	missing := r.denials.Take(results.String())
	if missing == "" {
		return reply{}
	}
	return reply{Specific: specific{Event: e.Name, Context: missing}}
}

// status is the answer to /deadbolt: `deadbolt status`, with what this run adds.
func (r *run) status(ctx context.Context) string {
	self, err := os.Executable()
	if err != nil {
		return "deadbolt: " + err.Error()
	}
	cmd := exec.CommandContext(ctx, self, "status")
	for _, source := range r.Options.Flags.Settings {
		cmd.Args = append(cmd.Args, "--settings="+source)
	}
	for _, dir := range r.Options.Flags.AllowWrite {
		cmd.Args = append(cmd.Args, "--allow-write="+dir)
	}
	cmd.Dir, cmd.Env = r.Dirs.Project, r.Options.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		out = fmt.Appendf(out, "deadbolt status: %v", err)
	}
	return strings.Join([]string{
		"answered by deadbolt\n", string(bytes.TrimSpace(out)), "",
		"To change the mode, run `deadbolt mode` in another terminal in this project, or ask Claude to run",
		"`deadbolt mode auto-allow`, `regular` or `off`. It applies from the next command.",
	}, "\n")
}

func refuse(why string) specific { return specific{Decision: "deny", Reason: "deadbolt: " + why} }

const briefing = launch.Briefing + ` Set dangerouslyDisableSandbox only where no such fix will do; it asks the user each time.`
