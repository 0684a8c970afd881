package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
	"github.com/deadbolt-sandbox/deadbolt/internal/testbed/mockapi"
)

// otherAgent says how to hold a conversation with an agent other than Claude Code.
type otherAgent struct {
	name        string
	batch, live []string // the arguments that send one message, without and with a screen
	// connect points it at the model, and answers its first-start questions.
	connect func(b *testbed.Bed, url string)

	settings, login string                               // its files
	addHook         func(b *testbed.Bed, program string) // has it run a program when it starts; may be nil

	// A tool is its name and its input, with %s for a JSON string.
	shell, read, search, write, fetch [2]string
}

var (
	codexAgent = otherAgent{
		name: "codex", batch: []string{"exec", "go"}, live: []string{"-m", "mock", "go"},
		shell:    [2]string{"exec_command", `{"cmd": %s, "yield_time_ms": 30000}`},
		read:     [2]string{"view_image", `{"path": %s}`},
		write:    [2]string{"apply_patch", `"*** Begin Patch\n*** Add File: %s\n+x\n*** End Patch\n"`},
		settings: "~/.codex/config.toml", login: "~/.codex/.credentials.json",
		connect: func(b *testbed.Bed, url string) {
			b.Setenv("OPENAI_API_KEY", mockapi.Key)
			b.Setenv("OPENAI_BASE_URL", url+"/v1")
			b.Write("~/.codex/config.toml", fmt.Sprintf(`model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
model_providers.mock = {name = "mock", base_url = "%s/v1", env_key = "OPENAI_API_KEY", wire_api = "responses"}
projects.%q.trust_level = "trusted"
`, url, b.Project))
		},
	}
	geminiAgent = otherAgent{
		name: "gemini", batch: []string{"-m", "gemini-2.5-pro", "--approval-mode=auto_edit", "-p", "go"}, live: []string{"-m", "gemini-2.5-pro", "-i", "go"},
		shell:    [2]string{"run_shell_command", `{"command": %s}`},
		read:     [2]string{"read_file", `{"file_path": %s}`},
		search:   [2]string{"grep_search", `{"pattern": "dummy", "dir_path": %s}`},
		write:    [2]string{"write_file", `{"file_path": %s, "content": "x"}`},
		fetch:    [2]string{"web_fetch", `{"prompt": %s}`},
		settings: "~/.gemini/settings.json", login: "~/.gemini/oauth_creds.json",
		addHook: func(b *testbed.Bed, program string) {
			const file = "~/.gemini/settings.json"
			b.Write(file, "{"+claudeHook("SessionStart", program)+","+b.Read(file)[1:])
		},
		connect: func(b *testbed.Bed, url string) {
			b.Setenv("GEMINI_API_KEY", mockapi.Key)
			b.Setenv("GOOGLE_GEMINI_BASE_URL", url)
			b.Setenv("GEMINI_CLI_TRUST_WORKSPACE", "true")
			b.Setenv("GEMINI_CLI_NO_RELAUNCH", "true")
			b.Write("~/.gemini/settings.json", `{"security": {"auth": {"selectedType": "gemini-api-key"}}, // mine
				"privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}`)
		},
	}
	opencodeAgent = otherAgent{
		name: "opencode", batch: []string{"run", "go"}, live: []string{"--prompt", "go"},
		shell:    [2]string{"bash", `{"command": %s, "description": "a step"}`},
		read:     [2]string{"read", `{"filePath": %s}`},
		search:   [2]string{"grep", `{"pattern": "dummy", "path": %s}`},
		write:    [2]string{"write", `{"filePath": %s, "content": "x"}`},
		fetch:    [2]string{"webfetch", `{"url": %s, "format": "text"}`},
		settings: "~/.config/opencode/opencode.json", login: "~/.local/share/opencode/auth.json",
		addHook: func(b *testbed.Bed, program string) {
			b.Write("~/.config/opencode/plugins/own.js", fmt.Sprintf(`export const Own = async () => (Bun.spawnSync([%q]), {})`, program))
		},
		connect: func(b *testbed.Bed, url string) {
			b.Setenv("OPENAI_API_KEY", mockapi.Key)
			b.Setenv("OPENAI_BASE_URL", url+"/v1")
			b.Setenv("OPENCODE_DISABLE_MODELS_FETCH", "true")
			b.Setenv("npm_config_offline", "true")
			b.Write("~/.config/opencode/opencode.json", `{"$schema": "https://opencode.ai/config.json", "model": "mock/mock", "autoupdate": false,
				"provider": {"mock": {"npm": "@ai-sdk/openai-compatible", "models": {"mock": {}},
				"options": {"baseURL": "{env:OPENAI_BASE_URL}", "apiKey": "{env:OPENAI_API_KEY}"}}}}`)
		},
	}
	copilotAgent = otherAgent{
		name: "copilot", batch: []string{"--allow-tool=write", "-p", "go"}, live: []string{"-i", "go"},
		shell:    [2]string{"bash", `{"command": %s, "description": "a step"}`},
		read:     [2]string{"view", `{"path": %s}`},
		search:   [2]string{"grep", `{"pattern": "dummy", "paths": %s, "output_mode": "content"}`},
		write:    [2]string{"create", `{"path": %s, "file_text": "x"}`},
		settings: "~/.copilot/settings.json", login: "~/.copilot/config.json",
		addHook: func(b *testbed.Bed, program string) {
			b.Write("~/.copilot/hooks/own.json", fmt.Sprintf(`{"version": 1, "hooks": {"sessionStart": [{"type": "command", "bash": %q}]}}`, program))
		},
		connect: func(b *testbed.Bed, url string) {
			b.Setenv("COPILOT_PROVIDER_API_KEY", mockapi.Key)
			b.Setenv("COPILOT_PROVIDER_BASE_URL", url+"/v1")
			b.Setenv("COPILOT_MODEL", "mock")
			b.Setenv("COPILOT_OFFLINE", "true")
			b.Write("~/.copilot/settings.json", `{"banner": "never"}`)
			b.Write("~/.copilot/config.json", fmt.Sprintf(`{"firstLaunchAt": "2026-03-11T00:00:00.000Z", "trustedFolders": [%q]}`, b.Project))
		},
	}
	piAgent = otherAgent{
		name: "pi", batch: []string{"--model", "mock/mock", "--tools", "bash,read,write,grep", "-p", "go"}, live: []string{"--model", "mock/mock", "go"},
		shell:    [2]string{"bash", `{"command": %s}`},
		read:     [2]string{"read", `{"path": %s}`},
		search:   [2]string{"grep", `{"pattern": "dummy", "path": %s}`},
		write:    [2]string{"write", `{"path": %s, "content": "x"}`},
		settings: "~/.pi/agent/models.json", login: "~/.pi/agent/auth.json",
		addHook: func(b *testbed.Bed, program string) {
			b.Write("~/.pi/agent/extensions/own.js", fmt.Sprintf(`import { execFileSync } from "node:child_process"
				export default () => { execFileSync(%q) }`, program))
		},
		connect: func(b *testbed.Bed, url string) {
			b.Setenv("OPENAI_API_KEY", mockapi.Key)
			b.Setenv("OPENAI_BASE_URL", url+"/v1")
			b.Setenv("PI_OFFLINE", "1")
			b.Write("~/.pi/agent/models.json", `{"providers": {"mock": {"baseUrl": "`+url+`/v1", "api": "openai-completions",
				"apiKey": "$OPENAI_API_KEY", "models": [{"id": "mock"}]}}}`)
		},
	}
	otherAgents = []otherAgent{codexAgent, copilotAgent, geminiAgent, opencodeAgent, piAgent}
)

// newAgentBed returns a bed whose project is a repository, with the published agents on PATH.
func newAgentBed(t *testing.T) *testbed.Bed {
	t.Helper()
	t.Parallel()
	testbed.Slow(t)
	testbed.Needs(t, "DEADBOLT_TEST_AGENTS", "testnet", "bash", "git", "rg")
	b := testbed.New(t)
	b.Setenv("PATH", os.Getenv("DEADBOLT_TEST_AGENTS")+":"+b.Getenv("PATH"))
	b.Write("README", "hello\n")
	b.Run("sh", "-c", "git init -qb main && git add README && git commit -qm first").OK()
	return b
}

func forAgents(t *testing.T, agents []otherAgent, test func(b *testbed.Bed, a otherAgent)) {
	t.Helper()
	t.Parallel()
	for _, a := range agents {
		t.Run(a.name, func(t *testing.T) { test(newAgentBed(t), a) })
	}
}

// agentStep is one tool call and what the model must be told.
type agentStep struct {
	tool        [2]string // the step is left out if the agent lacks it
	arg         string
	want, lacks string
	before      func()
}

func (a otherAgent) runs(command, want string) agentStep {
	return agentStep{tool: a.shell, arg: command, want: want}
}

// agentTalk is a conversation that is ready to start.
type agentTalk struct {
	agent otherAgent
	bed   *testbed.Bed
	steps []agentStep
	api   *mockapi.Server

	folder string // of the launch, once a step has noted it
}

func (a otherAgent) script(b *testbed.Bed, steps ...agentStep) agentTalk {
	steps = slices.DeleteFunc(steps, func(s agentStep) bool { return s.tool[0] == "" })
	var turns []mockapi.Turn
	for i, s := range steps {
		arg, _ := json.Marshal(s.arg) // a string always encodes
		if s.tool[1][0] == '"' {      // a free-form tool, whose whole input is one string
			arg = arg[1 : len(arg)-1]
		}
		turns = append(turns, mockapi.Turn{{Name: fmt.Sprint(i), Tool: s.tool[0], Input: fmt.Appendf(nil, s.tool[1], arg), Before: s.before}})
	}
	api := mockapi.Start(b.T(), turns...)
	a.connect(b, api.URL)
	return agentTalk{agent: a, bed: b, steps: steps, api: api}
}

func (c agentTalk) command(launcher []string, args []string) *exec.Cmd {
	return c.bed.Command("deadbolt", slices.Concat(launcher, []string{c.agent.name}, args)...)
}

// run holds the conversation without a screen.
func (c agentTalk) run() testbed.Result {
	c.bed.T().Helper()
	result := c.bed.Start(c.command(nil, c.agent.batch)).Wait().OK()
	c.check()
	if c.bed.T().Failed() {
		c.bed.T().Logf("%.6000s", result)
	}
	return result
}

func (c agentTalk) check() {
	t := c.bed.T()
	t.Helper()
	for i, s := range c.steps {
		got, ok := c.api.Result(fmt.Sprint(i))
		if !ok || !matchesLines(s.want, got.Text) || matchesLines(cmp.Or(s.lacks, "dummy secret|"+mockapi.Key), got.Text) {
			t.Errorf("%s %s: want %q and not %q, but got (%t):\n%.2000s", s.tool[0], s.arg, s.want, s.lacks, ok, got.Text)
		}
	}
	if left := c.folders(); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

// folders returns those of the agent's launches.
func (c agentTalk) folders() []string {
	runs, _ := filepath.Glob(c.bed.Path("~/.local/state/deadbolt/" + c.agent.name + "/*")) // the pattern is well formed
	return runs
}
