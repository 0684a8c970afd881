package builtin

import (
	"path/filepath"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
)

// srtNames are what @anthropic-ai/sandbox-runtime protects, at any depth of
// the working directory.
const srtNames = ".gitconfig:.gitmodules:.bashrc:.bash_profile:.zshrc:.zprofile:.profile:.ripgreprc:.mcp.json:" +
	".vscode:.idea:.claude/commands:.claude/agents"

// grantLikeSRT makes the folders writable that srt always does, where they
// exist. Like the project, they do not reopen a hidden folder.
func (b *builder) grantLikeSRT() {
	tmp, _ := b.paths.Resolve("/tmp")
	for _, dir := range [...]string{tmp + "/claude", b.dirs.Home + "/.npm/_logs", b.dirs.Home + "/.claude/debug"} {
		// Anyone can plant a link in /tmp.
		if info, err := fspath.Lstat(dir); err == nil && info.IsDir() {
			dir, _ = b.paths.Resolve(dir)
			b.files.AllowWrite = append(b.files.AllowWrite, builtIn(policy.RoleProject, dir, "srt's default"))
		}
	}
}

func (b *builder) protectLikeSRT() {
	for name := range strings.SplitSeq(srtNames, ":") {
		b.protectName(filepath.Join(b.dirs.Project, name), "run by the host")
		deeper := builtIn(policy.RoleName, b.dirs.Project, "run by the host")
		deeper.Glob = "{*,*/*}/" + name
		b.files.Protect = append(b.files.Protect, deeper)
	}
	if r, ok := repo.Find(b.dirs.Project); ok {
		b.protectUserGit()
		b.protectRepo(r)
	}
}
