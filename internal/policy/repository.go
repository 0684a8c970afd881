package policy

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// withRepositories returns v, unless p is one of git's dangerous files in a
// repository that no rule names. Those in the private folders are left open,
// since the host's git is never run there.
func (j *Judge) withRepositories(p string, v Verdict, how Recognition) Verdict {
	private := v.Rule != nil && v.Rule.Role == RolePrivate
	if !v.Allowed() || how == RecognisesNone || private {
		return v
	}
	folded := Fold(p)
	if how == RecognisesByName && !strings.Contains(folded+"/", "/.git/") {
		return v
	}
	part, depth := gitrules.Locate(folded, func(up int, dir string) bool { return j.isGitFolder(ancestor(p, up+1), dir) })
	if part == gitrules.Ordinary && how != RecognisesByName {
		return j.withObeyed(p, v)
	}
	if j.isInert(p, part, depth) {
		return v
	}
	if j.liftedUpTo(p, ancestor(p, depth)) {
		return v
	}
	return Verdict{CauseProtected, new(GitRule(ancestor(p, depth), part))}
}

// withObeyed returns v, unless the config of a work tree around p makes p live.
func (j *Judge) withObeyed(p string, v Verdict) Verdict {
	for top := p; top != "/" && j.disk.Git != nil; {
		if top = Parent(top); !j.exists(path.Join(top, ".git")) {
			continue
		}
		for _, o := range j.obeyedAt(top) {
			live, _ := j.disk.Resolve(o.Path)
			inert := Parent(p) == live && gitrules.IsInert(path.Base(p))
			if !Within(p, live) || inert || j.liftedUpTo(p, live) {
				continue
			}
			role := RoleGitPointer // the guard refuses an include that no rule names
			if o.Hooks {
				role = RoleName
			}
			return Verdict{CauseProtected, &PathRule{Base: live, Role: role, Source: Source{Key: o.Why()}}}
		}
	}
	return v
}

// obeyedAt lists what git obeys in the work tree at top, and in the other work
// trees and the submodules of its repository, whose config can name a path in top.
func (j *Judge) obeyedAt(top string) []gitrules.Obeyed {
	git, inherited := j.disk.Git, j.policy.Files.Git.Inherited
	here := git.At(top)
	list := git.Obeys(here, inherited)
	for _, other := range git.Dependants(here.Common) {
		list = append(list, git.Obeys(other, inherited)...)
	}
	return list
}

// liftedUpTo reports whether an exact grant names p, top or a folder between them.
func (j *Judge) liftedUpTo(p, top string) bool {
	for ; p != top; p = Parent(p) {
		if j.Lifted(p) {
			return true
		}
	}
	return j.Lifted(top)
}

func ancestor(p string, up int) string {
	for range up {
		p = Parent(p)
	}
	return p
}

func (j *Judge) isGitFolder(dir, folded string) bool {
	return gitrules.IsFolder(folded, func(name string) bool { return j.isFile(path.Join(dir, name)) && !j.isStrayHead(dir) })
}

// isStrayHead reports whether the HEAD in dir is some other file of that name.
func (j *Judge) isStrayHead(dir string) bool {
	head := path.Join(dir, "HEAD")
	if mode, _ := j.disk.Type(head); j.disk.Git == nil || !mode.IsRegular() {
		return false
	}
	content := j.disk.Git.Read(head)
	return content != nil && !gitrules.MayBeHead(content) && !gitrules.HasStore(func(name string) bool { return j.exists(path.Join(dir, name)) })
}

func (j *Judge) isFile(p string) bool {
	mode, exists := j.disk.Type(p)
	return exists && mode&(fs.ModeDir|fs.ModeSocket) == 0
}

// isInert reports whether nothing that is written at p can make git run a program.
func (j *Judge) isInert(p string, part gitrules.Part, depth int) bool {
	switch part {
	case gitrules.Ordinary:
		return true
	case gitrules.Head:
		foundByGit := path.Base(p) == "HEAD" || j.disk.FoldsCase
		return !foundByGit || !j.wouldAdopt(Parent(p))
	case gitrules.DotGit:
		return j.exists(p) && !j.isFile(p)
	case gitrules.Hooks:
		return depth == 1 && gitrules.IsInert(path.Base(p))
	default:
		return false
	}
}

// wouldAdopt reports whether a HEAD would bring to life what dir already holds.
func (j *Judge) wouldAdopt(dir string) bool {
	return !j.isGitFolder(dir, Fold(dir)) && slices.ContainsFunc(gitrules.Names(), func(name string) bool {
		if part := gitrules.PartOf(name); part == gitrules.Hooks || part == gitrules.Remotes {
			return j.exists(path.Join(dir, name))
		}
		return j.isFile(path.Join(dir, name))
	})
}

// GitRule protects one of git's own files.
func GitRule(p string, part gitrules.Part) PathRule {
	role, what := RoleGitPointer, part.String()
	switch part {
	case gitrules.Hooks:
		role = RoleGitHooks
	case gitrules.Config, gitrules.Overlay:
		role = RoleGitConfig
	case gitrules.Head:
		what = "it would make a git folder of one that holds hooks or config"
	default:
	}
	return PathRule{Base: p, Role: role, Source: Source{Key: what}}
}
