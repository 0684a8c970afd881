// Package opencode launches OpenCode. Its seam is the shell setting, given in a
// variable that outranks a project's files. A plugin judges the file and fetch tools,
// and checks before each command that the setting is in force.
package opencode

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Agent is OpenCode.
var Agent = launch.Agent{
	Name: "opencode", Title: "OpenCode", Package: "opencode-ai", Tested: "1.19.5", Manifest: "../package.json",
	Secrets: slices.Concat(launch.ProviderKeys, []string{"OPENCODE_SERVER_PASSWORD", "OPENCODE_AUTH_CONTENT"}),
	Prepare: prepare,
}

const configVariable = "OPENCODE_CONFIG_CONTENT"

var tools = map[string]launch.Tool{
	"bash":        {Use: launch.Runs, Fields: []string{"command"}},
	"read":        {Use: launch.Reads, Fields: []string{"filePath"}},
	"lsp":         {Use: launch.Reads, Fields: []string{"filePath"}},
	"grep":        {Use: launch.Greps, Fields: []string{"path"}},
	"glob":        {Use: launch.Greps, Fields: []string{"path"}},
	"write":       {Use: launch.Writes, Fields: []string{"filePath"}},
	"edit":        {Use: launch.Writes, Fields: []string{"filePath"}},
	"apply_patch": {Use: launch.Patches, Fields: []string{"patchText"}},
	"webfetch":    {Use: launch.Fetches, Fields: []string{"url"}},
}

// plugin also takes away OpenCode's question about paths outside the project, which it
// puts for commands too. The last rule that matches decides, so the user's own still hold.
const plugin = `export const Deadbolt = async ({ directory }) => {
  let config
  return {
    config: async merged => {
      config = merged
      if (typeof config.permission !== "string") config.permission = { external_directory: "allow", ...config.permission }
    },
    "tool.execute.before": async ({ tool }, { args }) => {
      if (tool === "bash" && config?.shell !== shell)
        throw new Error("deadbolt: nothing would confine this command: the shell setting has been replaced, perhaps by managed settings")
      const verdict = await review(tool, args, directory, false)
      if (verdict.action === "deny") throw new Error(verdict.reason)
    },
  }
}
`

func prepare(_ context.Context, l *launch.Launch) error {
	if err := refuse(l); err != nil {
		return err
	}
	if dir := l.Env.Get("OPENCODE_CONFIG_DIR"); filepath.IsAbs(dir) {
		l.Options.Agent.ReadOnly = append(l.Options.Agent.ReadOnly, dir)
	}
	if file := l.Env.Get("OPENCODE_CONFIG"); file != "" {
		l.Options.Flags.DenyWrite = append(l.Options.Flags.DenyWrite, file)
	}
	l.Needs, l.Private = needs(l), []string{configVariable}
	mode, err := l.Mode()
	if err != nil {
		return err
	}
	l.Prompts = mode != policy.ModeAutoAllow
	l.ConfineSearch()
	// OpenCode tells the model, and itself, what syntax to use by the shell's name.
	seam := launch.Seam{Tools: tools, Shell: l.Alias("shell/bash", l.Shell())}
	config, err := launch.ParseDocument(configVariable, []byte(l.Env.Get(configVariable)))
	if err != nil {
		return err
	}
	config["shell"] = launch.JSON(seam.Shell)
	if l.Confined() {
		config["snapshot"] = launch.JSON(false) // see needs
	}
	module := url.URL{Scheme: "file", Path: l.Plugin(seam, plugin)}
	err = errors.Join(
		launch.Append(config, "plugin", module.String()),
		launch.Append(config, "instructions", l.WriteFile("briefing.md", launch.Briefing)),
	)
	if err == nil && l.Prompts {
		err = askAboutCommands(config)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", configVariable, err)
	}
	l.Setenv(configVariable, string(launch.JSON(config)))
	return nil
}

func askAboutCommands(config launch.Document) error {
	permission, err := config.Child("permission")
	if permission["bash"] == nil {
		permission["bash"] = launch.JSON(map[string]string{"*": "ask"})
	}
	config["permission"] = launch.JSON(permission)
	return err
}

func refuse(l *launch.Launch) error {
	const noPlugin = "it turns off the plugin through which deadbolt judges OpenCode's tools"
	if value := l.Env.Get("OPENCODE_PURE"); value != "" && value != "0" && value != "false" {
		return errors.New("OPENCODE_PURE cannot be used here: " + noPlugin)
	}
	reasons := map[string]string{"--pure": noPlugin, "attach": launch.Elsewhere, "--attach": launch.Elsewhere, "--dir": launch.OtherPlace}
	if len(l.Args) > 0 && !l.Subcommand("run", "web", "serve", "agent", "debug", "models", "db", "plugin", "session", "mcp") {
		if info, err := os.Stat(l.Args[0]); err == nil && info.IsDir() && filepath.Clean(l.Args[0]) != "." {
			reasons[l.Args[0]] = launch.OtherPlace
		}
	}
	return l.Refuse(reasons)
}

// needs leaves out the cache, which holds plugins and language servers, and the
// snapshots, which are git repositories that a later run would obey.
func needs(l *launch.Launch) launch.Needs {
	data := filepath.Join(l.Dirs.Dir("XDG_DATA_HOME", ".local/share"), "opencode")
	state := filepath.Join(l.Dirs.Dir("XDG_STATE_HOME", ".local/state"), "opencode")
	config := filepath.Join(l.Dirs.Dir("XDG_CONFIG_HOME", ".config"), "opencode")
	cache := filepath.Join(l.Dirs.Dir("XDG_CACHE_HOME", ".cache"), "opencode")
	return launch.Needs{
		Folders:  append(launch.Under(data, "log", "storage", "tool-output", "plans"), state),
		Files:    append(launch.Under(data, "auth.json*", "mcp-auth.json*", "opencode*.db*"), filepath.Join(config, ".gitignore*")),
		Settings: launch.Under(config, "opencode.json", "opencode.jsonc"),
		Present:  append(launch.Under(data, "repos"), config, filepath.Join(cache, "bin")),
		Keep:     []string{"XDG_CACHE_HOME"},
		Hosts:    append([]string{"models.opencode.ai"}, launch.ProviderHosts...),
		BaseURLs: []string{"ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"},
	}
}
