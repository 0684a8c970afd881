package builtin

import (
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
)

// protectUserGit protects what git obeys in every repository, and notes the
// settings that the guard needs for those that it meets later.
func (b *builder) protectUserGit() {
	usual := append(b.underHomes(".gitconfig"), b.underHomes(".config/git/config")...)
	sources, files := repo.UserConfig(b.dirs.Home, b.dirs.Project, usual, b.dirs.Getenv)
	b.files.Git = policy.Git{Home: b.dirs.Home, Inherited: sources.Inherit()}
	for _, file := range files[len(usual):] {
		b.protectName(file, "git config")
	}
	for _, file := range sources.Includes {
		b.protectName(file, "included by git config")
	}
	for _, dir := range sources.Templates {
		b.protectName(dir, "git hooks, in the template of new repositories")
	}
	b.needed = append(b.needed, sources.Includes...)
	// The project may get its repository only later.
	b.protectObeyed(gitrules.WorkTree{Top: b.dirs.Project})
}

func (b *builder) protectRepoAt(top string) {
	dotGit := filepath.Join(top, ".git")
	if !b.paths.Exists(dotGit) {
		return
	}
	b.needed = append(b.needed, dotGit)
	switch r, ok := repo.At(top); {
	case !ok:
	case b.isOtherWorkTree(r):
		// Its pointers are protected as those of one inside the project are, so git can remove it.
		b.protectObeyed(r.WorkTree())
	default:
		b.protectRepo(r)
	}
}

// isOtherWorkTree reports whether r is a linked work tree of the project's
// repository, and does not hold the project.
func (b *builder) isOtherWorkTree(r repo.Repo) bool {
	if r.Doubt != nil || r.GitDir == r.Common || policy.Within(b.dirs.Project, r.Top) {
		return false
	}
	own, ok := repo.Find(b.dirs.Project)
	return ok && own.Common == r.Common
}

// protectRepo protects a repository's own files, and those elsewhere that its
// configuration turns into live hooks or further configuration.
func (b *builder) protectRepo(r repo.Repo) {
	for _, rule := range r.Rules() {
		b.protect(rule)
		b.needed = append(b.needed, rule.Base)
	}
	b.protectObeyed(r.WorkTree())
}

func (b *builder) protectObeyed(w gitrules.WorkTree) {
	for _, rule := range repo.ObeyedRules(w, b.files.Git) {
		b.protect(rule)
		b.needed = append(b.needed, rule.Base)
	}
}
