package toolenv

import (
	"os"
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// cargo has one home for caches and configuration, so the private home links
// to the user's configuration.
func (b *builder) cargo() {
	home := b.dirs.Dir("CARGO_HOME", ".cargo")
	if b.usable(home) && !b.filled("cargo/registry", "cargo/git", "cargo/bin") {
		return
	}
	b.set("CARGO_HOME", b.private("cargo"))
	if !exists(home) {
		return
	}
	b.mirrorOnPath(filepath.Join(home, "bin"), b.private("cargo/bin"))

	// Cargo also reads .cargo in each folder above the project, and a list
	// such as rustflags would be doubled if it saw the same file twice.
	if filepath.Base(home) != ".cargo" || !policy.Within(b.dirs.Project, filepath.Dir(home)) {
		for _, name := range [...]string{"config.toml", "config"} {
			b.check(b.cache.share("cargo/"+name, filepath.Join(home, name)))
		}
	}

	// Cargo stops at credentials that it may not read, and does without
	// missing ones.
	const link = "cargo/credentials.toml"
	if tokens := filepath.Join(home, "credentials.toml"); exists(tokens) && b.mayRead(tokens) {
		b.check(b.cache.link(link, tokens))
	} else if b.cache.target(link) != "" {
		_ = b.cache.change(func(root *os.Root) error { return root.Remove(link) }) // a link that stays shows nothing
	}
}
