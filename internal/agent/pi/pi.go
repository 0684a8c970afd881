// Package pi launches pi. Its seam is an extension, which can ask, and whose failure
// blocks the tool call or stops the launch.
package pi

import (
	"context"
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
)

// Agent is pi.
var Agent = launch.Agent{
	Name: "pi", Title: "pi", Package: "@earendil-works/pi-coding-agent", Tested: "1.10.0",
	Manifest: "../../package.json", Secrets: launch.ProviderKeys, Prepare: prepare,
}

var tools = map[string]launch.Tool{
	"bash":  {Use: launch.Runs, Fields: []string{"command"}},
	"read":  {Use: launch.Reads, Fields: []string{"path"}},
	"ls":    {Use: launch.Reads, Fields: []string{"path"}},
	"grep":  {Use: launch.Searches, Fields: []string{"path"}},
	"find":  {Use: launch.Searches, Fields: []string{"path"}},
	"write": {Use: launch.Writes, Fields: []string{"path"}},
	"edit":  {Use: launch.Writes, Fields: []string{"path"}},
}

const extension = `import { createLocalBashOperations } from "@earendil-works/pi-coding-agent"
export default function (pi) {
  pi.on("before_agent_start", event => ({ systemPrompt: event.systemPrompt + "\n\n" + briefing }))
  pi.on("user_bash", () => ({ operations: createLocalBashOperations({ shellPath: shell }) }))
  pi.on("tool_call", async ({ toolName, input }, { cwd, hasUI, ui }) => {
    if (toolName === "powershell") return { block: true, reason: "deadbolt: that would run outside the sandbox: use bash" }
    const verdict = await review(toolName, input, cwd, hasUI)
    if (verdict.action === "deny") return { block: true, reason: verdict.reason }
    if (verdict.action === "ask" && !await ui.confirm(verdict.reason, verdict.shown))
      return { block: true, reason: "The user refused." }
    Object.assign(input, verdict.input)
  })
}
`

func prepare(_ context.Context, l *launch.Launch) error {
	if err := l.Refuse(map[string]string{"--agent-dir": "set PI_CODING_AGENT_DIR instead, so that deadbolt protects that folder"}); err != nil {
		return err
	}
	home := l.Home("PI_CODING_AGENT_DIR", filepath.Join(".pi", "agent"))
	l.Needs = launch.Needs{
		Folders:  launch.Under(home, "sessions"),
		Files:    launch.Under(home, "auth.json*", "*.lock"),
		Expected: launch.Under(home, "models-store.json"),
		Settings: launch.Under(home, "models.json"),
		Hosts:    launch.ProviderHosts,
	}
	if l.Subcommand("install", "remove", "uninstall", "update", "list", "config", "auth", "mcp") {
		return nil // these start no conversation, and take no extension
	}
	seam := launch.Seam{Tools: tools, Shell: l.Shell(), Rewrites: true}
	l.Args = append([]string{"--extension", l.Plugin(seam, extension)}, l.Args...)
	return nil
}
