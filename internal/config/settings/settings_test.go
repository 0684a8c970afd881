package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
)

// Where each scope's file is, below a world's root.
const (
	userFile    = "home/.config/deadbolt/settings.json"
	claudeFile  = "home/.claude/settings.json"
	projectFile = "project/.claude/settings.json"
	ownFile     = "project/.deadbolt/settings.json"
	flagFile    = "flag/settings.json"
	managedFile = "managed/managed-settings.json"
)

// world is a temporary home, project and managed folder.
type world struct {
	t     testing.TB
	root  string
	dirs  project.Dirs
	flags Flags
}

type files map[string]string

func newWorld(t testing.TB, content files) *world {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	w := &world{t: t, root: root}
	must(t, os.Mkdir(root+"/project", 0o755))
	w.dirs, err = project.Find(root+"/project", []string{"HOME=" + root + "/home"})
	must(t, err)
	for name, text := range content {
		w.write(name, text)
	}
	if _, ok := content[flagFile]; ok {
		w.flags.Settings = []string{filepath.Join(root, flagFile)}
	}
	return w
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w *world) write(name, text string) {
	w.t.Helper()
	file := filepath.Join(w.root, name)
	must(w.t, os.MkdirAll(filepath.Dir(file), 0o755))
	must(w.t, os.WriteFile(file, []byte(strings.ReplaceAll(text, "@ROOT", w.root)), 0o644))
}

func (w *world) try() (*Result, error) { return load(w.dirs, w.flags, w.root+"/managed") }

func (w *world) load() *Result {
	w.t.Helper()
	r, err := w.try()
	must(w.t, err)
	return r
}

// trusted loads after accepting whatever the project asks for.
func (w *world) trusted() *Result {
	w.t.Helper()
	must(w.t, w.load().Trust())
	return w.load()
}

// short drops the world's root from every path in text.
func (w *world) short(text string) string { return strings.ReplaceAll(text, w.root+"/", "") }

func (w *world) paths(rules []policy.PathRule) string {
	var shown []string
	for _, rule := range rules {
		if rule.Glob == "" {
			shown = append(shown, rule.Base)
		} else {
			shown = append(shown, rule.Base+"|"+rule.Glob)
		}
	}
	return w.short(strings.Join(shown, " "))
}

func (w *world) notices(r *Result) string { return w.short(strings.Join(r.Notices, "\n")) }

func hostList(rules []policy.HostRule) string { return strings.Trim(fmt.Sprint(rules), "[]") }

func sandbox(members string) string { return `{"sandbox":{` + members + `}}` }

func hosts(list string) string { return sandbox(`"network":{"allowedDomains":[` + list + `]}`) }

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("\n got %v\nwant %v", got, want)
	}
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("\n got %s\nwant it to contain %s", got, want)
	}
}

func TestListsCombineAcrossEveryScope(t *testing.T) {
	w := newWorld(t, files{
		claudeFile: hosts(`"claude.test"`), userFile: hosts(`"user.test"`),
		projectFile: hosts(`"shared.test"`), "project/" + localFile: hosts(`"local.test"`), ownFile: hosts(`"own.test"`),
		flagFile: hosts(`"file.test"`), managedFile: hosts(`"managed.test"`),
		"managed/managed-settings.d/20.json": hosts(`"m20.test"`), "managed/managed-settings.d/10.json": hosts(`"m10.test"`),
		"managed/managed-settings.d/.swap.json": "junk", "managed/managed-settings.d/README": "junk",
	})
	w.flags.Settings = append(w.flags.Settings, hosts(`"inline.test"`))
	w.flags.AllowHosts = []string{"flag.test"}
	must(t, state.AllowHost(w.dirs, "Remembered.Test"))
	r := w.trusted()
	equal(t, hostList(r.Policy.Network.Allow), "claude.test user.test shared.test local.test own.test remembered.test "+
		"file.test inline.test flag.test managed.test m10.test m20.test")
	equal(t, w.notices(r), "")
	equal(t, r.Policy.Network.Allow[5].Source.Line, 5)
}

func TestHighestScalarWins(t *testing.T) {
	w := newWorld(t, nil)
	for i, file := range []string{claudeFile, userFile, projectFile, ownFile, flagFile, managedFile} {
		w.write(file, sandbox(fmt.Sprintf(`"network":{"httpProxyPort":%d}`, 100+i)))
		if file == flagFile {
			w.flags.Settings = []string{"../" + flagFile}
		}
		got := w.trusted().Policy.Network.HTTPProxyPort
		equal(t, int(got.Value), 100+i)
		equal(t, w.short(got.Source.String()), file+":1")
	}
	rules := w.load().Rules
	equal(t, rules[0].Status, Overridden)
	equal(t, rules[len(rules)-1].Status, Applied)
}

func TestMode(t *testing.T) {
	w := newWorld(t, nil)
	mode := func() policy.Mode { return w.load().Policy.Commands.Mode.Value }
	equal(t, mode(), policy.ModeAutoAllow)
	w.write(userFile, sandbox(`"autoAllowBashIfSandboxed":false,"allowUnsandboxedCommands":false`))
	equal(t, mode(), policy.ModeRegular)
	w.write(claudeFile, sandbox(`"enabled":false`))
	equal(t, mode(), policy.ModeOff)
	for _, chosen := range []policy.Mode{policy.ModeAutoAllow, policy.ModeRegular, policy.ModeOff} {
		must(t, state.Update(w.dirs, func(c *state.Choices) error { c.Mode = chosen.String(); return nil }))
		equal(t, mode(), chosen)
	}
	w.write(managedFile, sandbox(`"enabled":true`))
	equal(t, mode(), policy.ModeRegular)

	equal(t, w.load().Policy.Commands.NoEscape.Value, true)
	must(t, state.Update(w.dirs, func(c *state.Choices) error { c.Escape = new(true); return nil }))
	equal(t, w.load().Policy.Commands.NoEscape.Value, false)
}

func TestLocalFileOfTheMainCheckout(t *testing.T) {
	w := newWorld(t, files{
		"main/.git/worktrees/w/HEAD": "", "project/.git": "gitdir: @ROOT/main/.git/worktrees/w\n",
		"main/" + localFile: sandbox(`"filesystem":{"denyRead":["secret"]}`), "project/sub/.git/HEAD": "",
	})
	w.dirs.Project += "/sub"
	equal(t, w.paths(w.load().Policy.Files.DenyRead), "project/sub/secret")
}

func TestHomeAsProjectReadsTheUsersFileOnce(t *testing.T) {
	w := newWorld(t, files{claudeFile: hosts(`"a.test"`)})
	w.dirs.Project = w.dirs.Home
	r := w.load()
	equal(t, hostList(r.Policy.Network.Allow), "a.test")
	equal(t, len(r.Grants()), 0)
}

func TestSettingsFilesCoverRelocatedAndDefaultPlaces(t *testing.T) {
	w := newWorld(t, files{flagFile: "{}", "moved/settings.json": hosts(`"moved.test"`), claudeFile: hosts(`"default.test"`)})
	var err error
	w.dirs, err = project.Find(w.dirs.Project, append(w.dirs.Env,
		"CLAUDE_CONFIG_DIR="+w.root+"/moved", "XDG_CONFIG_HOME="+w.root+"/config", "XDG_STATE_HOME="+w.root+"/state"))
	must(t, err)
	p := w.load().Policy
	equal(t, hostList(p.Network.Allow), "moved.test")
	for _, want := range []string{
		"moved/settings.json", "config/deadbolt/settings.json", "state/deadbolt", claudeFile, userFile, "home/.local/state/deadbolt",
		"home/" + srtFile, projectFile, ownFile, "project/" + localFile, flagFile, "managed",
	} {
		if !slices.Contains(p.SettingsFiles, filepath.Join(w.root, want)) {
			t.Errorf("%s is missing from %v", want, p.SettingsFiles)
		}
	}

	w.dirs.Env = append(w.dirs.Env, "CLAUDE_CONFIG_DIR=.claude")
	_, err = w.try()
	contains(t, fmt.Sprint(err), "set it to an absolute path")
}

func TestReload(t *testing.T) {
	w := newWorld(t, files{flagFile: hosts(`"file.test"`)})
	first := w.load()
	must(t, os.Remove(w.flags.Settings[0])) // as a pipe would be empty by now
	same, err := first.Reload()
	must(t, err)
	equal(t, same, first)

	must(t, state.AllowHost(w.dirs, "new.test"))
	next, err := first.Reload()
	must(t, err)
	equal(t, hostList(next.Policy.Network.Allow), "new.test file.test")
	equal(t, hostList(first.Policy.Network.Allow), "file.test")
}
