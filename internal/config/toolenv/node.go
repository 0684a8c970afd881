package toolenv

import (
	"bytes"
	"cmp"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

func (b *builder) node() {
	b.setNpm("update_notifier", "false") // it would ask for a host that the work does not need
	b.pnpm()

	berry := b.dirs.Home + "/.yarn/berry"
	if b.get("XDG_DATA_HOME") != "" {
		berry = dataHome(b.dirs) + "/yarn/berry"
	}
	if berry = cmp.Or(b.get("YARN_GLOBAL_FOLDER"), berry); b.usualOrPrivate(berry, "yarn-global") != berry {
		b.set("YARN_GLOBAL_FOLDER", b.private("yarn-global"))
	}
	// Yarn 2 and later may keep the cache in the project, and must go on doing so.
	classic := cmp.Or(b.get("YARN_CACHE_FOLDER"), cacheHome(b.dirs)+"/yarn")
	if !b.inProject(".yarnrc.yml") && b.usualOrPrivate(classic, "yarn") != classic {
		b.set("YARN_CACHE_FOLDER", b.private("yarn"))
	}
}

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
	content, _ := readConfig(pnpmRoot(s) + "/node_modules/.modules.yaml")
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

// setNpm sets a configuration variable under each spelling in use, since npm
// ignores their case.
func (b *builder) setNpm(key, value string) {
	name := "npm_config_" + key
	b.set(name, value)
	for _, assignment := range b.env {
		if other, _, _ := strings.Cut(assignment, "="); strings.EqualFold(other, name) {
			b.set(other, value)
		}
	}
}

func npmrc(s project.Dirs) string {
	for _, name := range [...]string{"npm_config_userconfig", "NPM_CONFIG_USERCONFIG"} {
		if file := s.Getenv(name); filepath.IsAbs(file) {
			return file
		}
	}
	return filepath.Join(s.Home, ".npmrc")
}

func pnpmrc(s project.Dirs) string {
	if runtime.GOOS == "darwin" {
		return filepath.Join(s.Dir("XDG_CONFIG_HOME", "Library/Preferences"), "pnpm/rc")
	}
	return filepath.Join(s.Dir("XDG_CONFIG_HOME", ".config"), "pnpm/rc")
}
