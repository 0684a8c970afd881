package toolenv

import (
	"bytes"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

func (b *builder) node() {
	b.setNpm("cache", b.private("npm"))
	b.setNpm("update_notifier", "false") // it would ask for a host that the work does not need

	store := b.private("pnpm/store")
	b.set("PNPM_HOME", b.private("pnpm"))
	b.set("pnpm_config_store_dir", store)
	if b.inProject("pnpm-lock.yaml") || b.inProject("pnpm-workspace.yaml") || b.namesPnpmStore() {
		// pnpm 10 and older read npm's variables, but npm warns of this one.
		b.setNpm("store_dir", store)
	}

	b.set("YARN_GLOBAL_FOLDER", b.private("yarn-global"))
	if !b.inProject(".yarnrc.yml") {
		// Yarn 2 and later may keep the cache in the project, and must go on doing so.
		b.set("YARN_CACHE_FOLDER", b.private("yarn"))
	}
	b.set("BUN_INSTALL_CACHE_DIR", b.private("bun"))

	// These are installed programs, which only happen to live among the caches.
	for _, browser := range [...][2]string{{"PLAYWRIGHT_BROWSERS_PATH", "ms-playwright"}, {"CYPRESS_CACHE_FOLDER", "Cypress"}} {
		if dir := filepath.Join(b.dirs.Dir("XDG_CACHE_HOME", ".cache"), browser[1]); exists(dir) {
			b.prefer(browser[0], dir)
		}
	}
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

func (b *builder) namesPnpmStore() bool {
	for _, name := range [...]string{npmrc(b.dirs), pnpmrc(b.dirs)} {
		if content, _ := readConfig(name); bytes.Contains(content, []byte("store-dir")) {
			return true
		}
	}
	return b.get("npm_config_store_dir") != "" || b.get("NPM_CONFIG_STORE_DIR") != ""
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
