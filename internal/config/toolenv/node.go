package toolenv

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

func (b *builder) node() {
	b.setNpm("update_notifier", "false") // it would ask for a host that the work does not need
	b.pnpm()
	if moved := b.get("XDG_CACHE_HOME") == b.dirs.Cache || b.get("npm_config_cache") == b.private("npm"); moved && b.inProject("turbo.json") {
		b.prefer("TURBO_ENV_MODE", "loose") // or its tasks lose the variables that move the caches
	}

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
