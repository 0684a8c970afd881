package claude

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// The events that the hook is registered for.
const (
	eventPreTool       = "PreToolUse"
	eventSkillShell    = "PreSkillShellCommand"
	eventBatchDone     = "PostToolBatch"
	eventSessionStart  = "SessionStart"
	eventSubagentStart = "SubagentStart"
	eventSlashCommand  = "UserPromptExpansion"
)

func shellTools() []string { return []string{"Bash", "Monitor"} }
func fileTools() []string  { return []string{"Write", "Edit", "MultiEdit", "NotebookEdit"} }

// powerShell does not go through the prefix.
const powerShell = "PowerShell"

func watchedTools() []string { return slices.Concat(shellTools(), fileTools(), []string{powerShell}) }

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

// run is one call of the hook or the prefix.
type run struct {
	folder
	pins
	env environment // as Claude Code gave it
}

func openRun(link string, env []string) (run, error) {
	f, p, err := openFolder(link)
	return run{f, p, env}, err
}

// Hook answers one event. link is the name under which this process was
// started. After an error the caller must exit with status 2, which blocks.
func Hook(ctx context.Context, link string, env []string, in io.Reader, out io.Writer) error {
	r, err := openRun(link, env)
	if err != nil {
		return err
	}
	var e event
	if err := json.NewDecoder(in).Decode(&e); err != nil {
		return fmt.Errorf("read Claude Code's event: %w", err)
	}
	answer, err := r.answer(ctx, e)
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(answer)
}

func (r run) answer(ctx context.Context, e event) (reply, error) {
	switch e.Name {
	case eventPreTool, eventSkillShell:
		verdict, err := r.judge(e)
		if verdict.Decision == "ask" && e.Mode == modeDontAsk {
			// Claude Code would show a hook's question even in this mode.
			verdict = specific{Decision: "deny", Reason: verdict.Reason + "; that needs approval, and the permission mode is dontAsk"}
		}
		verdict.Event = e.Name
		return reply{Specific: verdict}, err
	case eventBatchDone:
		return r.afterBatch(e), nil
	case eventSessionStart:
		_ = writeJSON(r.path(lastFile), e.Session) // it only serves a hint
		return reply{Message: strings.TrimSpace(lines(r.Notices)), Specific: specific{Event: e.Name, Context: briefing}}, nil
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

func (r run) judge(e event) (specific, error) {
	switch {
	case slices.Contains(shellTools(), e.Tool):
		return r.judgeCommand(e)
	case slices.Contains(fileTools(), e.Tool):
		return r.judgeEdit(e)
	}
	return refuse(e.Tool + " would run outside the sandbox: use Bash"), nil
}

func refuse(why string) specific { return specific{Decision: "deny", Reason: "deadbolt: " + why} }

// briefing tells the model what it is working in.
const briefing = `Shell commands run in the deadbolt sandbox, unless the user has turned it off. ` +
	`They can write to the project and $TMPDIR, cannot read credentials, and reach approved hosts only. ` +
	`Each command has a sandbox of its own, which ends with it: start a server and its client in one command. ` +
	`When something is blocked, a line that starts with "deadbolt: blocked" says why and names the fix. ` +
	`If the task needs that access, run the fix (such as "deadbolt allow host example.com") as a command by itself; ` +
	`the user is asked, and you can then try again. ` +
	`Set dangerouslyDisableSandbox only where no such fix will do; it asks the user each time.`
