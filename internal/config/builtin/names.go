package builtin

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// name is a group of paths that the host runs or obeys unasked.
type name struct{ what, paths string }

// topNames are protected at the top of each writable root.
var topNames = [...]name{
	{"agent configuration", ".claude:.mcp.json:.codex:.cursor:.gemini:.opencode:opencode.json:opencode.jsonc:.pi:.agents/plugins:.aider.conf.yml"},
	{"Copilot's configuration", ".github/hooks:.github/extensions:.github/copilot:.github/mcp.json:.github/lsp.json"},
	{"editor configuration", ".vscode:.idea:.zed"},
	{"direnv start-up file", ".envrc"},
}

// homeNames are protected under the home folder, and wherever they link to.
var homeNames = [...]name{
	{"shell start-up file", ".profile:.bashrc:.bash_profile:.bash_login:.bash_logout:.bash_aliases:" + zshFiles + ":.config/fish"},
	{"started at login", ".pam_environment:.xprofile:.config/autostart:.config/systemd:.config/environment.d:Library/LaunchAgents"},
	{"git config", ".gitconfig:.config/git"},
	{"SSH configuration", ".ssh"},
	{"agent configuration", ".claude:.claude.json:.codex:.cursor:.gemini:.config/opencode:.opencode:" +
		".copilot:.cache/copilot/pkg:.cache/opencode:.pi:.agents/plugins:.aider.conf.yml:.config/goose:.config/amp"},
}

const zshFiles = ".zshenv:.zprofile:.zshrc:.zlogin:.zlogout"

func (b *builder) hideOwn() {
	rules := []policy.PathRule{
		builtIn(policy.RoleOwn, b.dirs.State, "grants, trust and logs"),
		builtIn(policy.RoleOwn, policy.Parent(b.dirs.Temp), "other projects' temp folders"),
		builtIn(policy.RoleOwn, policy.Parent(b.dirs.Cache), "other projects' caches"),
	}
	for _, root := range b.dirs.OtherRoots() {
		rules = append(rules, builtIn(policy.RoleOwn, root, "other projects' private folders"))
	}
	for _, r := range rules {
		r.Final = true
		b.hide(r)
	}
}

func (b *builder) protectOwn(self string) {
	own := func(path, what string) {
		r := builtIn(policy.RoleOwn, path, what)
		r.Final = true
		b.protect(r)
	}
	own(self, "the running program")
	own(b.dirs.Config, "settings")
	own(b.dirs.State, "grants, trust and logs")
	for _, path := range b.policy.SettingsFiles {
		own(path, "a settings file")
	}
	if !b.policy.SRT {
		for _, root := range b.roots() {
			own(filepath.Join(root, ".deadbolt"), "project settings")
		}
	}
}

// roots returns the writable folders that have protected names at their top.
func (b *builder) roots() []string {
	return slices.DeleteFunc(b.files.Roots(), func(root string) bool { return !fspath.MeansFolder(root) })
}

func (b *builder) protectName(path, what string) { b.protect(builtIn(policy.RoleName, path, what)) }

func (b *builder) protectNames() {
	b.files.Unprotect = slices.Clone(b.policy.Files.Unprotect)
	if b.policy.SRT {
		b.protectLikeSRT()
		return
	}
	// Writing .env is everyday work, so it is protected only where it is a way out.
	usesGemini := slices.ContainsFunc(b.underHomes(".gemini"), b.paths.Exists)
	b.protectUserGit()
	searched := map[string]bool{}
	for _, root := range b.roots() {
		for _, n := range topNames {
			for name := range strings.SplitSeq(n.paths, ":") {
				b.protectName(filepath.Join(root, name), n.what)
			}
		}
		if usesGemini {
			b.protectName(filepath.Join(root, ".env"), "Gemini CLI loads it into its own environment")
		}
		// Every repository above counts, or one made in root would conceal the
		// outer one, whose hooks may be in root too.
		for dir := root; !searched[dir]; dir = policy.Parent(dir) {
			searched[dir] = true
			b.protectRepoAt(dir)
		}
	}
	// Claude Code keeps whole work trees there, which are ordinary project code.
	worktrees := filepath.Join(b.dirs.Project, ".claude/worktrees")
	b.files.Unprotect = append(b.files.Unprotect, builtIn(policy.RoleName, worktrees, "work trees"))
	b.protectStartUp()
}

func (b *builder) protectStartUp() {
	for _, n := range homeNames {
		for name := range strings.SplitSeq(n.paths, ":") {
			for _, path := range b.underHomes(name) {
				b.protectName(path, n.what)
			}
		}
	}
	files := []string{"/etc/profile", "/etc/profile.d", "/etc/bash.bashrc", "/etc/zsh", b.dirs.Getenv("BASH_ENV"), b.dirs.Getenv("ENV")}
	if dir := b.dirs.Getenv("ZDOTDIR"); dir != "" {
		for name := range strings.SplitSeq(zshFiles, ":") {
			files = append(files, filepath.Join(dir, name))
		}
	}
	for _, path := range files {
		if filepath.IsAbs(path) {
			b.protectName(path, "shell start-up file")
		}
	}
}
