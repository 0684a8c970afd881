package repo

import (
	"os"
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func rule(role policy.Role, dir, name string) policy.PathRule {
	key := "git pointer file"
	switch role {
	case policy.RoleGitHooks:
		key = "git hooks"
	case policy.RoleGitConfig:
		key = "git config"
	default:
	}
	return policy.PathRule{Base: filepath.Join(dir, name), Role: role, Source: policy.Source{Key: key}}
}

// Rules lists the files through which the repository makes the host's git run
// a program.
func (r Repo) Rules() []policy.PathRule {
	rules := commonRules(r.Common)
	if r.GitDir != r.Common {
		rules = append(rules, worktreeRules(r.GitDir)...)
	}
	if dotGit := filepath.Join(r.Top, ".git"); r.GitDir != dotGit {
		rules = append(rules, rule(policy.RoleGitPointer, r.Top, ".git"))
	}
	return rules
}

func commonRules(dir string) []policy.PathRule {
	return []policy.PathRule{
		rule(policy.RoleGitHooks, dir, "hooks"),
		rule(policy.RoleGitConfig, dir, "config"),
		rule(policy.RoleGitConfig, dir, "config.worktree"),
		rule(policy.RoleGitPointer, dir, "commondir"),
	}
}

func worktreeRules(dir string) []policy.PathRule {
	return []policy.PathRule{
		rule(policy.RoleGitConfig, dir, "config.worktree"),
		rule(policy.RoleGitPointer, dir, "commondir"),
		rule(policy.RoleGitPointer, dir, "gitdir"),
	}
}

// RulesBelow lists the same for an engine that cannot recognise a git folder
// as it is used: for the linked work trees and submodules of the repository at
// or above root, and for a repository that root does not have yet.
func RulesBelow(root string) []policy.PathRule {
	var rules []policy.PathRule
	r, ok := Find(root)
	if !ok || r.Top != root {
		rules = append(rules, rule(policy.RoleGitPointer, root, ".git"))
	}
	if ok {
		rules = appendDependants(rules, r.Common)
	}
	return rules
}

func appendDependants(rules []policy.PathRule, common string) []policy.PathRule {
	worktrees := filepath.Join(common, "worktrees")
	rules = appendLocked(rules, worktrees)
	for _, dir := range fspath.Subfolders(worktrees) {
		rules = append(rules, worktreeRules(dir)...)
		if back := readLine(filepath.Join(dir, "gitdir")); back != "" {
			rules = appendPointer(rules, policy.Parent(relativeTo(dir, back)))
		}
	}
	return appendModules(rules, filepath.Join(common, "modules"))
}

// appendModules searches below dir, since a submodule's name may hold slashes.
func appendModules(rules []policy.PathRule, dir string) []policy.PathRule {
	rules = appendLocked(rules, dir)
	for _, sub := range fspath.Subfolders(dir) {
		// A command can move HEAD aside, but not config. A folder of that name is a submodule's.
		if info, err := os.Lstat(filepath.Join(sub, "config")); (err != nil || info.IsDir()) && !mayExist(sub, "HEAD") {
			rules = appendModules(rules, sub)
			continue
		}
		rules = appendDependants(append(rules, commonRules(sub)...), sub)
		if top := workTreeOf(sub); top != "" {
			rules = appendPointer(rules, top)
		}
	}
	return rules
}

func appendPointer(rules []policy.PathRule, top string) []policy.PathRule {
	if info, err := os.Lstat(filepath.Join(top, ".git")); !mayExist(top, ".git") || err == nil && info.IsDir() {
		return rules
	}
	return append(rules, rule(policy.RoleGitPointer, top, ".git"))
}

// appendLocked protects the whole of a folder that cannot be listed.
func appendLocked(rules []policy.PathRule, dir string) []policy.PathRule {
	if locked := fspath.Locked(dir); locked != "" {
		return append(rules, rule(policy.RoleGitHooks, locked, ""))
	}
	return rules
}
