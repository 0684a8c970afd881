package gitrules

import (
	"path"
	"slices"
	"strings"
)

// WorkTree locates one checkout of a repository. Its paths have their links resolved.
type WorkTree struct {
	Top    string // the folder that holds .git
	GitDir string // this work tree's git folder
	Common string // the folder with the objects, config and hooks; GitDir unless the work tree is linked
}

// Pointee returns the resolved path in a pointer file, or "" if git finds none.
func (d Disk) Pointee(file string) string {
	target, _ := Target(PartOf(path.Base(file)), d.Read(file))
	if target == "" {
		return ""
	}
	return d.Real(From(path.Dir(file), target))
}

// At returns the work tree at top as git would see it, without asking whether
// there is one.
func (d Disk) At(top string) WorkTree {
	dotGit := From(top, ".git")
	w := WorkTree{Top: top, GitDir: d.Pointee(dotGit)}
	if w.GitDir == "" {
		w.GitDir = d.Real(dotGit)
	}
	if w.Common = d.Pointee(w.GitDir + "/commondir"); w.Common == "" {
		w.Common = w.GitDir
	}
	return w
}

// NamedWorkTree returns the folder that core.worktree names in a git folder, if any.
func (d Disk) NamedWorkTree(gitDir string) string {
	named := Values(d.Read(gitDir + "/config"))["core.worktree"]
	if len(named) == 0 {
		return ""
	}
	return d.Real(From(gitDir, named[len(named)-1]))
}

// Dependants returns the linked work trees and the submodules of the repository
// in common, and theirs. Top is empty for one that is not checked out.
func (d Disk) Dependants(common string) []WorkTree {
	var found []WorkTree
	for _, dir := range d.Folders(common + "/worktrees") {
		w := WorkTree{GitDir: dir, Common: common}
		if dotGit := d.Pointee(dir + "/gitdir"); dotGit != "" {
			w.Top = path.Dir(dotGit)
		}
		found = append(append(found, w), d.submodules(dir+"/modules")...)
	}
	return append(found, d.submodules(common+"/modules")...)
}

// submodules searches below dir, since a submodule's name may hold slashes.
func (d Disk) submodules(dir string) []WorkTree {
	var found []WorkTree
	for _, sub := range d.Folders(dir) {
		if d.Read(sub+"/config") == nil && d.Read(sub+"/HEAD") == nil {
			found = append(found, d.submodules(sub)...)
			continue
		}
		found = append(append(found, WorkTree{d.NamedWorkTree(sub), sub, sub}), d.Dependants(sub)...)
	}
	return found
}

// Obeyed is a path outside a repository's own files that its config makes live.
type Obeyed struct {
	Path     string // absolute, and neither cleaned nor resolved
	Hooks    bool   // a folder of hooks, and not an included file
	Relative string // core.hooksPath, if it is what leads from the work tree to Path
}

// Why says what makes the path live.
func (o Obeyed) Why() string {
	if o.Hooks {
		return "git hooks, by core.hooksPath"
	}
	return "included by git config"
}

// Obeys lists what git obeys in a work tree, given the text from Inherit.
func (d Disk) Obeys(w WorkTree, inherited string) []Obeyed {
	var sources Sources
	if w.GitDir != "" {
		sources = d.Follow(w.Common+"/config", w.GitDir+"/config.worktree")
	}
	var list []Obeyed
	for _, file := range sources.Includes {
		list = append(list, Obeyed{Path: file})
	}
	for _, dir := range append(Values([]byte(inherited))["core.hookspath"], sources.Hooks...) {
		if path.IsAbs(dir) {
			list = append(list, Obeyed{Path: dir, Hooks: true})
			continue
		}
		if w.Top != "" {
			list = append(list, Obeyed{From(w.Top, dir), true, dir})
		}
		// The hooks of a push into the repository run in the git folder, and all of
		// them do once core.bare is set.
		if w.GitDir != "" && !strings.HasPrefix(path.Clean(dir), ".git/") {
			list = append(list, Obeyed{Path: From(w.GitDir, dir), Hooks: true})
		}
	}
	return list
}

// LocalPaths returns the paths that a config file in gitDir makes git write to or
// run hooks in: its work tree, and the remotes on this disk.
func LocalPaths(gitDir string, config []byte) []string {
	entries, _ := parse(config)
	var paths []string
	for _, e := range entries {
		switch d, _ := parseURL(e.value); {
		case e.key() == "core.worktree":
			paths = append(paths, From(gitDir, e.value))
		case e.name == "url" || e.name == "pushurl":
			if e.holdsURL() && d.Path != "" && d.Path[0] != '~' {
				paths = append(paths, RemoteFolders(gitDir, d.Path)...)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// RemoteFolders returns the folders in which git looks for a remote with a local path.
func RemoteFolders(gitDir, remote string) []string {
	dir := From(strings.TrimSuffix(gitDir, "/.git"), strings.TrimRight(remote, "/"))
	return []string{dir, dir + ".git"}
}

// NamesPaths reports whether a config file may make git obey or use another path.
func NamesPaths(config []byte) bool {
	text := strings.ToLower(string(config))
	return slices.ContainsFunc([]string{"path", "worktree", "url"}, func(word string) bool { return strings.Contains(text, word) })
}
