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
	if j.isInert(p, part, depth) {
		return v
	}
	for up := range depth + 1 {
		if j.Lifted(ancestor(p, up)) {
			return v
		}
	}
	return Verdict{CauseProtected, gitRule(ancestor(p, depth), part)}
}

func ancestor(p string, up int) string {
	for range up {
		p = Parent(p)
	}
	return p
}

func (j *Judge) isGitFolder(dir, folded string) bool {
	return gitrules.IsFolder(folded, func(name string) bool { return j.isFile(path.Join(dir, name)) })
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
		return depth == 1 && gitrules.IsSample(path.Base(p))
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

func gitRule(p string, part gitrules.Part) *PathRule {
	role, what := RoleGitPointer, "git pointer file"
	switch part {
	case gitrules.Hooks:
		role, what = RoleGitHooks, "git hooks"
	case gitrules.Remotes:
		role, what = RoleGitHooks, "git remotes"
	case gitrules.Config, gitrules.Overlay:
		role, what = RoleGitConfig, "git config"
	case gitrules.Head:
		what = "it would make a git folder of one that holds hooks or config"
	default:
	}
	return &PathRule{Base: p, Role: role, Source: Source{Key: what}}
}
