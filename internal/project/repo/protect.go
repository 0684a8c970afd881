package repo

import (
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

func rule(part gitrules.Part, dir, name string) policy.PathRule {
	return policy.GitRule(filepath.Join(dir, name), part)
}

// Rules lists the files through which the repository makes the host's git run
// a program.
func (r Repo) Rules() []policy.PathRule {
	rules := folderRules(gitrules.Common, r.Common)
	if r.GitDir != r.Common {
		rules = append(rules, folderRules(gitrules.Linked, r.GitDir)...)
	}
	if dotGit := filepath.Join(r.Top, ".git"); r.GitDir != dotGit {
		rules = append(rules, rule(gitrules.DotGit, r.Top, ".git"))
	}
	return rules
}

func folderRules(kind gitrules.Folder, dir string) []policy.PathRule {
	var rules []policy.PathRule
	for _, name := range gitrules.NamesIn(kind) {
		rules = append(rules, rule(name.Part, dir, name.Name))
	}
	return rules
}

// RulesBelow lists the same for an engine that cannot recognise a git folder
// as it is used: for the linked work trees and submodules of the repository at
// or above root, and for a repository that root does not have yet.
func RulesBelow(root string, user policy.Git) []policy.PathRule {
	var rules []policy.PathRule
	r, ok := Find(root)
	if !ok || r.Top != root {
		rules = append(rules, rule(gitrules.DotGit, root, ".git"))
	}
	if ok {
		rules = appendDependants(rules, r.Common)
		for _, w := range Disk(user.Home).Dependants(r.Common) {
			rules = appendResolved(rules, ObeyedRules(w, user))
		}
	}
	return rules
}

// appendResolved also protects the links on the way.
func appendResolved(rules, unresolved []policy.PathRule) []policy.PathRule {
	for _, rule := range unresolved {
		resolved, links := new(fspath.Resolver).Resolve(rule.Base)
		for _, rule.Base = range append(links, resolved) {
			rules = append(rules, rule)
		}
	}
	return rules
}

func appendDependants(rules []policy.PathRule, common string) []policy.PathRule {
	worktrees := filepath.Join(common, "worktrees")
	rules = appendLocked(rules, worktrees)
	for _, dir := range fspath.Subfolders(worktrees) {
		rules = append(rules, folderRules(gitrules.Linked, dir)...)
		if back := Disk("").Pointee(filepath.Join(dir, "gitdir")); back != "" {
			rules = appendPointer(rules, policy.Parent(back))
		}
		rules = appendModules(rules, filepath.Join(dir, "modules"))
	}
	return appendModules(rules, filepath.Join(common, "modules"))
}

// appendModules searches below dir, since a submodule's name may hold slashes.
func appendModules(rules []policy.PathRule, dir string) []policy.PathRule {
	rules = appendLocked(rules, dir)
	for _, sub := range fspath.Subfolders(dir) {
		// A command can move HEAD aside, but not config. A folder of that name is a submodule's.
		if info, err := fspath.Lstat(filepath.Join(sub, "config")); (err != nil || info.IsDir()) && !mayExist(sub, "HEAD") {
			rules = appendModules(rules, sub)
			continue
		}
		rules = appendDependants(append(rules, folderRules(gitrules.Common, sub)...), sub)
		if top := Disk("").NamedWorkTree(sub); top != "" {
			rules = appendPointer(rules, top)
		}
	}
	return rules
}

func appendPointer(rules []policy.PathRule, top string) []policy.PathRule {
	if info, err := fspath.Lstat(filepath.Join(top, ".git")); !mayExist(top, ".git") || err == nil && info.IsDir() {
		return rules
	}
	return append(rules, rule(gitrules.DotGit, top, ".git"))
}

// appendLocked protects the whole of a folder that cannot be listed.
func appendLocked(rules []policy.PathRule, dir string) []policy.PathRule {
	if locked := fspath.Locked(dir); locked != "" {
		return append(rules, rule(gitrules.Hooks, locked, ""))
	}
	return rules
}
