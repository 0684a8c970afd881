package copilot

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// makePluginData makes the folder that Copilot gives the plugin. If it cannot make that
// itself, it skips the plugin's hooks without a word.
func makePluginData(l *launch.Launch, home string) error {
	source := fmt.Appendf(nil, `{"source":"local","path":%s}`, launch.Quote(l.Path("plugin")))
	dir := filepath.Join(home, "plugin-data", "_direct", fmt.Sprintf("%x", sha256.Sum256(source)))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("make a folder for the plugin through which deadbolt confines commands: %w", err)
	}
	l.Defer(func() error { return os.RemoveAll(dir) })
	return nil
}

// checkPlugin fails unless Copilot says that it would load the plugin.
func checkPlugin(ctx context.Context, l *launch.Launch) error {
	type plugin struct {
		Name, Source string
		Enabled      bool
	}
	var plugins []plugin
	out, err := l.Program.Query(ctx, l.Dirs.Project, l.Env, "", "--plugin-dir", l.Path("plugin"), "plugin", "list", "--json")
	if err == nil {
		err = json.Unmarshal(out, &plugins)
	}
	if err != nil {
		return fmt.Errorf("ask Copilot CLI for its plugins: %w", err)
	}
	if !slices.Contains(plugins, plugin{Name: "deadbolt", Source: "external", Enabled: true}) {
		return errors.New("the plugin through which deadbolt confines commands would be skipped by Copilot CLI\n" +
			"  to fix it: allow plugins from --plugin-dir in its settings, or " + l.Agent.Install() + "@" + l.Agent.Tested)
	}
	return nil
}

// checkSetUp is for a confined Copilot, which ends without a word if it cannot note its
// first start. The file for that also lists its plugins and trusted folders.
func checkSetUp(l *launch.Launch, home string) error {
	if !l.Confined() {
		return nil
	}
	config, err := launch.ReadDocument(filepath.Join(home, "config.json"))
	if err == nil && config["firstLaunchAt"] == nil {
		return errors.New("a confined Copilot CLI cannot save its first start\n  to fix it: run deadbolt copilot once")
	}
	return err
}

// checkHooksAreOn looks at the project's settings, which can turn off a plugin's hooks
// where the user's own cannot. Copilot reads them at the top of the repository.
func checkHooksAreOn(l *launch.Launch) error {
	for dir := l.Dirs.Project; !policy.Within(l.Dirs.Home, dir); dir = filepath.Dir(dir) {
		for _, path := range launch.Under(dir, ".github/copilot/settings.json", ".github/copilot/settings.local.json", ".claude/settings.json", ".claude/settings.local.json") {
			settings, err := launch.ReadDocument(path)
			if err != nil {
				return err
			}
			if off := settings["disableAllHooks"]; off != nil && string(off) != "false" {
				return fmt.Errorf("disableAllHooks in %s would turn off the hook through which deadbolt confines commands\n  to fix it: remove that key", report.Escape(path))
			}
		}
	}
	return nil
}
