package toolenv

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// pnpmRecord is where pnpm notes the store from which it has filled node_modules.
const pnpmRecord = "node_modules/.modules.yaml"

// pnpm refuses to change a node_modules that was filled from a store at another path.
func (b *builder) pnpm() {
	store, private := b.usualOrPrivate(pnpmStore(b.dirs), "pnpm/store"), b.private("pnpm/store")
	if recorded := recordedPnpmStore(b.dirs); b.usable(recorded) {
		store = recorded
	}
	if store == private || !b.usable(pnpmHome(b.dirs)) {
		b.set("PNPM_HOME", b.private("pnpm"))
	}
	b.set("pnpm_config_store_dir", store)
	if isPnpmProject(b.dirs) || namedPnpmStore(b.dirs) != "" {
		// pnpm 10 and older read npm's variables, but npm warns of this one.
		b.setNpm("store_dir", store)
	}
}

func isPnpmProject(s project.Dirs) bool {
	return exists(s.Project+"/pnpm-lock.yaml") || exists(pnpmRoot(s)+"/pnpm-workspace.yaml")
}

// pnpmRoot returns the top of the workspace, or else the project.
func pnpmRoot(s project.Dirs) string {
	for dir := s.Project; dir != "/"; dir = filepath.Dir(dir) {
		if exists(dir + "/pnpm-workspace.yaml") {
			return dir
		}
	}
	return s.Project
}

func pnpmHome(s project.Dirs) string {
	if dir := s.Getenv("PNPM_HOME"); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	if runtime.GOOS == "darwin" {
		return s.Dir("XDG_DATA_HOME", "Library") + "/pnpm"
	}
	return dataHome(s) + "/pnpm"
}

func pnpmStore(s project.Dirs) string {
	return fspath.Absolute(cmp.Or(namedPnpmStore(s), pnpmHome(s)+"/store"), s.Project, s.Home)
}

// namedPnpmStore returns the store that the user's configuration names, if any.
func namedPnpmStore(s project.Dirs) string {
	store := cmp.Or(s.Getenv("pnpm_config_store_dir"), s.Getenv("npm_config_store_dir"), s.Getenv("NPM_CONFIG_STORE_DIR"))
	for _, name := range [...]string{npmrc(s), pnpmrc(s)} {
		content, _ := readConfig(name)
		store = cmp.Or(store, valueOf(content, "store-dir", "="))
	}
	return store
}

// recordedPnpmStore returns the store from which the project's packages came, if any.
func recordedPnpmStore(s project.Dirs) string {
	content, _ := readConfig(pnpmRoot(s) + "/" + pnpmRecord)
	if versioned := valueOf(content, "storeDir", ":"); filepath.IsAbs(versioned) {
		return filepath.Dir(filepath.Clean(versioned))
	}
	return ""
}

// valueOf finds a key that has a line to itself, in INI, YAML or JSON.
func valueOf(content []byte, key, separator string) string {
	for line := range bytes.Lines(content) {
		name, value, _ := bytes.Cut(line, []byte(separator))
		if string(bytes.Trim(name, " \t\"")) == key {
			return string(bytes.Trim(value, " \t\r\n\"',"))
		}
	}
	return ""
}

func pnpmrc(s project.Dirs) string {
	if runtime.GOOS == "darwin" {
		return filepath.Join(s.Dir("XDG_CONFIG_HOME", "Library/Preferences"), "pnpm/rc")
	}
	return filepath.Join(s.Dir("XDG_CONFIG_HOME", ".config"), "pnpm/rc")
}

// SwitchPnpmStore lets pnpm take turns where commands get the private store. For the time
// of a command that names pnpm, node_modules says that it came from there, and afterwards
// from the user's. Either store fetches what it lacks. s.Env is the command's.
func SwitchPnpmStore(s project.Dirs, p *policy.Policy, c Command) (back func()) {
	private := s.Cache + "/pnpm/store"
	if s.Getenv("pnpm_config_store_dir") != private || !strings.Contains(c.Text, "pnpm") {
		return func() {}
	}
	users := recordedPnpmStore(s)
	if users == "" || users == private {
		own := s
		own.Env = c.UsersEnv
		users = pnpmStore(own)
	}
	recordPnpmStore(s, p, users, private)
	return func() { recordPnpmStore(s, p, private, users) }
}

// recordPnpmStore does its best. Otherwise pnpm itself says what is wrong.
func recordPnpmStore(s project.Dirs, p *policy.Policy, from, to string) {
	dir := pnpmRoot(s)
	path := dir + "/" + pnpmRecord
	needsQuotes := strings.ContainsAny(from+to, "\"'\\:#\n")
	if needsQuotes || recordedPnpmStore(s) != from || fspath.Real(path) != path || !p.Matcher().Write(path).Allowed() {
		return
	}
	_ = cache(dir + "/node_modules").change(func(root *os.Root) error {
		if !hasOwnName(root) {
			return nil
		}
		name := filepath.Base(pnpmRecord)
		content, err := readIn(root, name)
		if err != nil {
			return err
		}
		old := valueOf(content, "storeDir", ":")
		return writeIn(root, name, bytes.Replace(content, []byte(old), []byte(to+"/"+filepath.Base(old)), 1), 0o644)
	})
}
