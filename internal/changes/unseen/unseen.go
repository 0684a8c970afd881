//go:build linux || darwin

// Package unseen keeps git working in a repository in which commands cannot read some
// files. Git stops at a tracked file that it cannot read, and at an untracked one that
// it is to add.
//
// So while a command runs, such tracked files have the skip-worktree mark in the index:
// nothing less keeps `git stash` from rewriting them. The others are ignored, by a
// setting that only the command gets. Without a mark git fails, and records nothing.
package unseen

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
)

// Repository is one that has files which commands cannot read as they are.
type Repository struct {
	repo.Repo
	Paths []string // of those files and folders, from its top

	byPattern bool // the engine hides more than Paths, as it meets them
}

// Find returns the repositories that a final policy hides something in, and whose
// index commands can write.
func Find(s project.Dirs, p *policy.Policy) (found []Repository) {
	own, ok := repo.Find(s.Project)
	if ok && policy.Within(s.Home, own.Top) {
		own, ok = repo.Repo{}, false
	}
	roots := p.Files.Roots()
	if ok {
		roots = append(roots, own.Top)
	}
	inRoots := func(path string) bool {
		return slices.ContainsFunc(roots, func(root string) bool { return path != root && policy.Within(path, root) })
	}
	reachesOwn := func(base string) bool { return ok && (inRoots(base) || policy.Within(own.Top, base)) }
	paths, byTop := slices.Clone(p.Matches), map[string]*Repository{}
	for _, r := range slices.Concat(p.Files.DenyRead, p.Replaced) {
		switch {
		case r.Glob == "" && inRoots(r.Base):
			paths = append(paths, r.Base)
		case r.Glob != "" && p.Abilities.ChecksReads && reachesOwn(r.Base):
			byTop[own.Top] = &Repository{Repo: own, byPattern: true}
		}
	}
	held := hiddenPlaceholders(p, inRoots)
	if paths = append(paths, held...); len(paths) == 0 && len(byTop) == 0 {
		return nil
	}
	slices.Sort(paths)
	matcher := p.Matcher()
	for _, path := range slices.Compact(paths) {
		_, exists := fspath.Type(path)
		if there := exists || slices.Contains(held, path); !there || !inRoots(path) || !hides(p, matcher, path) {
			continue
		}
		if r, ok := repo.Find(policy.Parent(path)); ok {
			if byTop[r.Top] == nil {
				byTop[r.Top] = &Repository{Repo: r}
			}
			byTop[r.Top].Paths = append(byTop[r.Top].Paths, strings.TrimPrefix(path, r.Top+"/"))
		}
	}
	for _, top := range slices.Sorted(maps.Keys(byTop)) {
		if r := byTop[top]; r.Doubt == nil && matcher.Write(r.index()).Allowed() {
			found = append(found, *r)
		}
	}
	return found
}

// hiddenPlaceholders returns the hidden paths at which an engine without the guard puts
// a placeholder if nothing is there. Git cannot read the .gitignore in such a one.
func hiddenPlaceholders(p *policy.Policy, inRoots func(string) bool) (paths []string) {
	if p.Abilities.ChecksWrites {
		return nil
	}
	matcher := p.Matcher()
	for _, r := range slices.Concat(p.Files.Protect, p.Files.DenyWrite, p.Files.DenyRead) {
		if r.Glob == "" && inRoots(r.Base) && !matcher.Read(r.Base).Allowed() && matcher.Sealed(r.Base) {
			paths = append(paths, r.Base)
		}
	}
	return paths
}

func hides(p *policy.Policy, matcher *policy.Matcher, path string) bool {
	return !matcher.Read(path).Allowed() || slices.ContainsFunc(p.Replaced, func(r policy.PathRule) bool { return r.Base == path })
}

func (r Repository) index() string { return r.GitDir + "/index" }

// tracked returns the hidden files that the index names, but for those that the user
// has had git skip. It says of each whether it is as git last saw it.
func (r Repository) tracked(p *policy.Policy, x *gitindex.Index) map[string]bool {
	named := map[string]bool{}
	for _, path := range r.Paths {
		named["/"+path] = true
	}
	matcher, files := p.Matcher(), map[string]bool{}
	for _, e := range x.Entries {
		usersMark := e.Skipped() && !e.SkippedForNow()
		if e.Stage != 0 || e.Path == "" || usersMark {
			continue
		}
		name := "/" + e.Path
		if mayMatch := r.byPattern || named[name] || policy.Below(name, named); !mayMatch || !hides(p, matcher, r.Top+name) {
			continue
		}
		info, err := os.Lstat(r.Top + "/" + e.Path)
		files[e.Path] = err == nil && e.Matches(info.Size(), info.ModTime().Unix())
	}
	return files
}
