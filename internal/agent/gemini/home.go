package gemini

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch/client"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const (
	homeVariable = "GEMINI_CLI_HOME"
	settingsName = "settings.json"
	beforeTool   = "BeforeTool"
)

// What Gemini keeps in its folder, apart from its configuration.
var (
	stateFolders = []string{"tmp", "history"}
	stateFiles   = []string{"projects.json", "state.json", "installation_id", "google_accounts.json"}
	logins       = []string{"oauth_creds.json", "gemini-credentials.json", "mcp-oauth-tokens.json"}
)

// home stands in for ~/.gemini, because hooks can be given in no flag or variable. It
// has its own settings file, and a link to everything else. What Gemini saves beside
// or over the links is carried to the real folder afterwards.
type home struct {
	launch    *launch.Launch
	real, own string
	given     launch.Document // the settings as they were written
}

func newHome(l *launch.Launch) (*home, error) {
	temp, err := l.Temp(l.Env.Get("TMPDIR"))
	if err != nil {
		return nil, err
	}
	top, err := os.MkdirTemp(temp, "")
	if err != nil {
		return nil, err
	}
	h := &home{launch: l, real: filepath.Join(l.Dirs.Dir(homeVariable, ""), ".gemini"), own: filepath.Join(top, ".gemini")}
	if l.Env.Get(homeVariable) != "" {
		l.Options.Agent.ReadOnly = append(l.Options.Agent.ReadOnly, h.real)
	}
	l.Setenv(homeVariable, top)
	l.Private = []string{homeVariable}
	l.Needs = launch.Needs{
		Folders:  append(launch.Under(h.real, stateFolders...), top),
		Read:     launch.Under(h.real, ".env"),
		Hosts:    []string{"generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "aiplatform.googleapis.com"},
		BaseURLs: []string{"GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"},
	}
	for _, name := range slices.Concat(stateFiles, logins) { // each with its lock and its drafts
		l.Needs.Files = append(l.Needs.Files, filepath.Join(h.real, name+"*"))
	}
	l.Options.Agent.Hide = launch.Under(h.own, logins...)
	return h, nil
}

func (h *home) link() error {
	err := os.Mkdir(h.own, 0o700)
	for _, dir := range launch.Under(h.real, stateFolders...) {
		err = errors.Join(err, os.MkdirAll(dir, 0o700))
	}
	entries, listErr := os.ReadDir(h.real)
	names := slices.Concat(stateFiles, logins) // a first login is written through its link
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if name != settingsName && !strings.HasSuffix(name, ".lock") {
			err = errors.Join(err, os.Symlink(filepath.Join(h.real, name), filepath.Join(h.own, name)))
		}
	}
	for _, name := range [...]string{"../.agents", "../.env"} {
		err = errors.Join(err, os.Symlink(filepath.Join(h.real, name), filepath.Join(h.own, name)))
	}
	return errors.Join(err, listErr)
}

func (h *home) writeSettings(hook, rules string) error {
	path := filepath.Join(h.real, settingsName)
	settings, err := launch.ReadDocument(path)
	if err != nil {
		return err
	}
	hooks, err := settings.Child("hooks")
	for event, matcher := range map[string]string{beforeTool: strings.Join(slices.Sorted(maps.Keys(tools)), "|"), "SessionStart": ""} {
		group := fmt.Sprintf(`{"matcher":%q,"hooks":[{"name":"deadbolt","type":"command","command":%s,"timeout":%d000}]}`,
			matcher, launch.JSON("exec "+shell.Quote(hook)), client.HookTimeout)
		err = errors.Join(err, launch.Append(hooks, event, json.RawMessage(group)))
	}
	policies := []string{rules}
	if settings["policyPaths"] == nil { // any path takes the place of the usual one
		policies = append(policies, filepath.Join(h.own, "policies"))
	}
	if err = errors.Join(err, launch.Append(settings, "policyPaths", policies...)); err != nil {
		return fmt.Errorf("%s: %w", report.Escape(path), err)
	}
	settings["hooks"], h.given = launch.JSON(hooks), settings
	if err := checkHooksAreOn(path, filepath.Join(h.launch.Dirs.Project, ".gemini", settingsName)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(h.own, settingsName), launch.JSON(settings), 0o600)
}

func checkHooksAreOn(files ...string) error {
	for _, path := range files {
		settings, err := launch.ReadDocument(path)
		if err != nil {
			return err
		}
		config, err := launch.Member[struct {
			Enabled  *bool
			Disabled []string
		}](settings, "hooksConfig")
		if off := config.Enabled != nil && !*config.Enabled; err != nil || off || slices.Contains(config.Disabled, "deadbolt") {
			return fmt.Errorf("hooksConfig in %s would turn off the hook through which deadbolt judges Gemini's tools\n  to fix it: remove that key", report.Escape(path))
		}
	}
	return nil
}

// close carries over what Gemini has saved. After a failure the folder stays.
func (h *home) close() error {
	entries, err := os.ReadDir(h.own)
	for _, entry := range entries {
		name := entry.Name()
		isState := entry.Type().IsRegular() && slices.Contains(slices.Concat(stateFiles, logins), name)
		switch {
		case entry.Type()&fs.ModeSymlink != 0 || h.launch.Confined() && !isState:
		case name == settingsName:
			err = errors.Join(err, h.keepSettings())
		case entry.IsDir():
			err = errors.Join(err, os.CopyFS(filepath.Join(h.real, name), os.DirFS(filepath.Join(h.own, name))))
		case entry.Type().IsRegular():
			data, readErr := os.ReadFile(filepath.Join(h.own, name))
			if err = errors.Join(err, readErr); readErr == nil {
				err = errors.Join(err, os.WriteFile(filepath.Join(h.real, name), data, 0o600))
			}
		}
	}
	if err != nil {
		return fmt.Errorf("what Gemini CLI saved is still in %s: %w", report.Escape(h.own), err)
	}
	return os.RemoveAll(filepath.Dir(h.own))
}

// keepSettings saves the keys that the user has changed through Gemini, such as the way
// to log in. The rest of their file stays as it is, comments included.
func (h *home) keepSettings() error {
	now, err := launch.ReadDocument(filepath.Join(h.own, settingsName))
	if err != nil {
		return err
	}
	type operation struct {
		Op    string          `json:"op"`
		Path  string          `json:"path"`
		Value json.RawMessage `json:"value,omitempty"`
	}
	var patch []operation
	keys := maps.Clone(h.given)
	maps.Copy(keys, now)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		pointer := "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(key)
		switch {
		case key == "hooks" || key == "policyPaths" || bytes.Equal(launch.JSON(now[key]), launch.JSON(h.given[key])):
		case now[key] == nil:
			patch = append(patch, operation{Op: "remove", Path: pointer})
		default:
			patch = append(patch, operation{"add", pointer, now[key]})
		}
	}
	if len(patch) == 0 {
		return nil
	}
	return launch.PatchDocument(filepath.Join(h.real, settingsName), launch.JSON(patch))
}
