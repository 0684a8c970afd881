// Package repo finds the git repository that a folder belongs to, without
// running git and without believing files that a sandboxed command could forge.
package repo

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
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
	info, err := os.Stat(dotGit)
	if err != nil {
		return Repo{}, false
	}
	r := Repo{Top: top, GitDir: fspath.Real(dotGit)}
	if !info.IsDir() {
		target, ok := strings.CutPrefix(readLine(dotGit), "gitdir: ")
		if !ok {
			return Repo{}, false
		}
		r.GitDir = relativeTo(top, target)
	}
	r.Common = r.GitDir
	if common := readLine(filepath.Join(r.GitDir, "commondir")); common != "" {
		r.Common = relativeTo(r.GitDir, common)
	}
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
	_, headErr := os.Lstat(filepath.Join(r.GitDir, "HEAD"))
	_, objectsErr := os.Lstat(filepath.Join(r.Common, "objects"))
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
			relativeTo(r.GitDir, readLine(filepath.Join(r.GitDir, "gitdir"))) == dotGit
	}
	// A submodule's git folder names its work tree in its config.
	return workTreeOf(r.GitDir) == r.Top
}

func relativeTo(dir, p string) string {
	if !filepath.IsAbs(p) {
		p = dir + "/" + p
	}
	return fspath.Real(p)
}

// isGitFolder goes by the protected parts first. A command can move HEAD or
// objects aside for the next start, and put them back afterwards.
func isGitFolder(dir string) bool {
	return mayExist(dir, "config") || mayExist(dir, "hooks") || mayExist(dir, "HEAD") && mayExist(dir, "objects")
}

// mayExist also holds in a folder that cannot be searched.
func mayExist(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil || errors.Is(err, fs.ErrPermission)
}

func readLine(path string) string {
	return strings.TrimRight(string(readSmall(path)), "\r\n")
}

// readSmall returns nil for anything but a readable regular file, so that a
// planted FIFO cannot hang the start.
func readSmall(path string) []byte {
	const limit = 4 << 20
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(f, limit))
	if err != nil {
		return nil
	}
	return data
}
