package launch

import (
	"context"
	"fmt"
)

// prelude gives a plugin review(tool, input, dir, asks), which answers with
// {action, reason, input} and throws after any failure.
const prelude = `import { execFile } from "node:child_process"
const { hook, shell, briefing } = %s
const review = (tool, input, dir, asks) => new Promise((resolve, reject) => {
  execFile(hook, [], (failure, answer, why) => failure ? reject(new Error(why || "deadbolt: " + failure.message)) : resolve(answer))
    .stdin.on("error", () => {}).end(JSON.stringify({ tool, input, dir, asks }))
}).then(JSON.parse)
`

// Plugin writes a JavaScript module, for an agent whose hooks are functions in its
// own process, and returns its path.
func (l *Launch) Plugin(seam Seam, source string) string {
	type event struct {
		Tool, Dir string
		Input     Input
		Asks      bool
	}
	hook := Hook(l, func(_ context.Context, e event, env Env) (Verdict, error) {
		seam := seam
		seam.Asks = e.Asks
		return l.Review(seam, Call{Tool: e.Tool, Input: e.Input, Dir: e.Dir, Env: env})
	})
	values := JSON(map[string]string{"hook": hook, "shell": seam.Shell, "briefing": Briefing})
	return l.WriteFile("deadbolt.js", fmt.Sprintf(prelude, values)+source)
}

// ProviderKeys names the variables in which agents that serve many models look for
// the best-known providers' keys.
var ProviderKeys = []string{
	"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN", "OPENAI_API_KEY", "GEMINI_API_KEY",
	"GOOGLE_GENERATIVE_AI_API_KEY", "OPENROUTER_API_KEY", "OPENCODE_API_KEY",
}

// ProviderHosts lists those providers' hosts.
var ProviderHosts = []string{
	"api.anthropic.com", "api.openai.com", "auth.openai.com", "chatgpt.com", "generativelanguage.googleapis.com",
	"openrouter.ai", "opencode.ai",
}
