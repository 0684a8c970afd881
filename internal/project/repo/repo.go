// Package repo finds the git repository that a folder belongs to, without
// running git and without believing files that a sandboxed command could forge.
package repo

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// Repo locates a repository. Its paths have their links resolved.
type Repo struct {
	Top    string // the work tree, which holds .git
	GitDir string // this work tree's git folder
	Common string // the folder with the objects, config and hooks; GitDir unless the work tree is linked

	// Doubt is set when .git leads to a folder that does not lead back to it.
	Doubt error
}

// Find returns the repository of dir or of its nearest ancestor that has one.
func Find(dir string) (Repo, bool) {
	for ; ; dir = policy.Parent(dir) {
		if r, ok := At(dir); ok || dir == "/" {
			return r, ok
		}
	}
}

// At returns the repository whose work tree is top.
func At(top string) (Repo, bool) {
	dotGit := filepath.Join(top, ".git")
	info, err := fspath.Stat(dotGit)
	if err != nil {
		return Repo{}, false
	}
	if !info.IsDir() && Disk("").Pointee(dotGit) == "" {
		return Repo{}, false
	}
	w := Disk("").At(top)
	r := Repo{Top: top, GitDir: w.GitDir, Common: w.Common}
	if !isGitFolder(r.Common) {
		return Repo{}, false
	}
	if !r.leadsBack(dotGit) {
		r.Doubt = fmt.Errorf("%s leads to %s, which does not point back to it", dotGit, r.Common)
	}
	return r, true
}

// Usable reports whether git would accept the repository as it is now. One that
// it would not is protected all the same, but is nothing to grant.
func (r Repo) Usable() bool {
	_, headErr := fspath.Lstat(filepath.Join(r.GitDir, "HEAD"))
	_, objectsErr := fspath.Lstat(filepath.Join(r.Common, "objects"))
	return headErr == nil && objectsErr == nil
}

// leadsBack checks the pointer the other way. Anyone who can write the work
// tree can aim .git at another repository, but cannot make that one agree.
func (r Repo) leadsBack(dotGit string) bool {
	switch {
	case r.GitDir == dotGit && r.Common == dotGit:
		return true
	case r.GitDir != r.Common:
		return policy.Parent(r.GitDir) == filepath.Join(r.Common, "worktrees") &&
			Disk("").Pointee(filepath.Join(r.GitDir, "gitdir")) == dotGit
	}
	// A submodule's git folder names its work tree in its config.
	return Disk("").NamedWorkTree(r.GitDir) == r.Top
}

// WorkTree returns where the repository is.
func (r Repo) WorkTree() gitrules.WorkTree {
	return gitrules.WorkTree{Top: r.Top, GitDir: r.GitDir, Common: r.Common}
}

// isGitFolder goes by the protected parts first. A command can move HEAD or
// objects aside for the next start, and put them back afterwards.
func isGitFolder(dir string) bool {
	return mayExist(dir, "config") || mayExist(dir, "hooks") || mayExist(dir, "HEAD") && mayExist(dir, "objects")
}

// mayExist also holds in a folder that cannot be searched.
func mayExist(dir, name string) bool {
	_, err := fspath.Lstat(filepath.Join(dir, name))
	return err == nil || errors.Is(err, fs.ErrPermission)
}

// readSmall returns nil for what cannot be read.
func readSmall(path string) []byte {
	data, _ := fspath.ReadSmall(path)
	return data
}
