//go:build linux

package guard

import (
	"bytes"
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// place is what git makes of a path.
type place struct {
	part  gitrules.Part // Head only where the folder is not a git folder yet
	depth int           // how far below the part's own name the path lies
	known bool          // the repository was known at the start, and cannot be deleted
}

// takes reports whether a thing of that kind is inert there, whatever it holds.
func (p place) takes(e entry, kind uint32) bool {
	if kind == unix.S_IFDIR {
		return p.depth == 0 && (!p.known || p.part == gitrules.Hooks)
	}
	return p.part == gitrules.Hooks && p.depth == 1 && gitrules.IsInert(e.name)
}

func (p place) isConfig() bool { return p.part == gitrules.Config || p.part == gitrules.Overlay }

func (p place) isPointer() bool {
	return !p.known && (p.part == gitrules.DotGit || p.part == gitrules.CommonDir)
}

// isDrafted reports whether a file there may be opened for writing, to be judged when it is closed.
func (p place) isDrafted() bool { return p.isPointer() || p.isConfig() && !p.known }

func (p place) what() string {
	switch {
	case p.part == gitrules.Hooks:
		return "a protected name (git hooks)"
	case p.part == gitrules.Remotes:
		return "a protected name (git remotes)"
	case p.isConfig():
		return "a protected name (git config, which `git config` can change in harmless ways)"
	}
	return "a protected name (git pointer file)"
}

func (g *Guard) gitDenial(path, why string) report.Denial {
	d := report.ForPath(report.KindWrite, path, g.config.Home, policy.Verdict{Cause: policy.CauseProtected})
	d.Rule = why
	return d
}

func (g *Guard) placeOf(e entry) place {
	at := g.findPlace(e)
	top := e.path
	for range at.depth {
		top = policy.Parent(top)
	}
	if at.part == gitrules.Ordinary || g.rules.lifted(e.path, top) {
		return place{}
	}
	return at
}

func (g *Guard) findPlace(e entry) place {
	folded := fold(e.path)
	for _, rule := range g.rules.repository {
		covers := folded == rule.folded || rule.Role == policy.RoleGitHooks && policy.Within(folded, rule.folded)
		if covers && (policy.Within(e.path, rule.Base) || g.rules.folds(policy.Parent(e.path))) {
			return place{knownPart(rule.PathRule), strings.Count(folded[len(rule.folded):], "/"), true}
		}
	}
	if e.name == "" {
		return place{}
	}
	for depth, at := 0, folded; at != "/"; depth, at = depth+1, policy.Parent(at) {
		part := gitrules.PartOf(at[strings.LastIndexByte(at, '/')+1:])
		if (part == gitrules.Hooks || part == gitrules.Remotes) && mayBeGitFolder(e.dir, depth, policy.Parent(at)) {
			return place{part: part, depth: depth}
		}
	}
	dir := policy.Parent(folded)
	switch part := gitrules.PartOf(fold(e.name)); part {
	case gitrules.DotGit:
		return place{part: part}
	case gitrules.Config, gitrules.Overlay, gitrules.CommonDir:
		if mayBeGitFolder(e.dir, 0, dir) {
			return place{part: part}
		}
	case gitrules.Head:
		if !gitrules.HoldsBranches(dir) && !isGitFolder(e.dir, dir) && (e.name == "HEAD" || g.rules.folds(policy.Parent(e.path))) {
			return place{part: part}
		}
	}
	return place{}
}

func isHead(e entry) bool { return gitrules.PartOf(fold(e.name)) == gitrules.Head }

func knownPart(rule policy.PathRule) gitrules.Part {
	switch {
	case rule.Role == policy.RoleGitHooks:
		return gitrules.Hooks
	case rule.Role == policy.RoleGitPointer:
		return gitrules.DotGit
	case path.Base(rule.Base) == "config.worktree":
		return gitrules.Overlay
	}
	return gitrules.Config
}

// mayBeGitFolder asks about the folder that lies up levels above dir. It goes by
// the descriptor, since the path may have been renamed. Taking away the right to
// search a folder must not hide what it is.
func mayBeGitFolder(dir, up int, folded string) bool { return gitFolder(dir, up, folded, true) }

// isGitFolder reports whether dir is known to be one, and so needs no inspection.
func isGitFolder(dir int, folded string) bool { return gitFolder(dir, 0, folded, false) }

func gitFolder(dir, up int, folded string, inDoubt bool) bool {
	return gitrules.IsFolder(folded, func(name string) bool {
		kind, err := entry{dir: dir, name: strings.Repeat("../", up) + name}.kind()
		if err != nil {
			return inDoubt && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR)
		}
		// A socket is bound without the guard, so its folder has not been inspected.
		return kind != unix.S_IFDIR && kind != unix.S_IFSOCK
	})
}

// adopt inspects a folder that is about to become a git folder. Its config and
// pointer are replaced by copies, which no descriptor or other name can change.
func (r *request) adopt(dir int, where string) error {
	for _, name := range gitrules.Names() {
		e, at := child(dir, where, name), place{part: gitrules.PartOf(name)}
		kind, err := e.kind()
		switch {
		case errors.Is(err, unix.ENOENT), r.rules.exact.Lifted(e.path):
			continue
		case err != nil:
		case kind == unix.S_IFDIR:
			err = r.adoptFolder(e, at)
		case kind != unix.S_IFREG:
			err = r.refuse(e, needNothing, r.gitDenial(e.path, at.what()))
		case at.isConfig() || at.isPointer():
			err = r.adoptFile(e, at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *request) adoptFolder(e entry, at place) error {
	if at.part != gitrules.Hooks && at.part != gitrules.Remotes {
		return nil
	}
	fd, err := unix.Openat(e.dir, e.name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	folder := os.NewFile(uintptr(fd), e.path)
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	at.depth = 1
	for _, name := range names {
		if held := child(fd, e.path, name); !at.takes(held, unix.S_IFREG) && !r.rules.exact.Lifted(held.path) {
			return r.refuse(held, needNothing, r.gitDenial(held.path, at.what()+", in a folder that would become a git folder"))
		}
	}
	return err
}

func (r *request) adoptFile(e entry, at place) error {
	file, err := load(e)
	if err != nil {
		return err
	}
	if d, refused := r.vet(e, at, nil, file.data); refused {
		return r.refuse(e, needNothing, d)
	}
	return r.act(func() error { return file.install(e, 0) })
}

// replace gives the name e, a config or a pointer, a checked copy of source.
func (r *request) replace(source, e entry, at place, flags uint) error {
	if err := r.exclusive(); err != nil {
		return err
	}
	file, err := load(source)
	if err != nil {
		return err
	}
	old, err := load(e)
	switch {
	case err == nil && flags&unix.RENAME_NOREPLACE != 0:
		return unix.EEXIST
	case err != nil && !errors.Is(err, unix.ENOENT):
		return err
	}
	if at.part == gitrules.Config {
		file.data = gitrules.KeepTrace(r.historyOf(e, at, old.data).original, file.data)
	}
	if d, refused := r.vet(e, at, old.data, file.data); refused {
		if at.isConfig() && r.holdConfig(e, old.data, file.data, r.call.TID) {
			return nil
		}
		return r.refuse(e, needNothing, d)
	}
	return r.act(func() error { return file.install(e, flags) })
}

// vet says why a config or a pointer may not change from old to next.
func (g *Guard) vet(e entry, at place, old, next []byte) (d report.Denial, refused bool) {
	if at.isConfig() {
		return g.vetConfig(e, at, old, next)
	}
	if bytes.Equal(old, next) {
		return d, false
	}
	dir := policy.Parent(e.path)
	target, ok := gitrules.Target(at.part, next)
	if ok && target != "" {
		target, ok = g.fixedPath(dir, target)
		ok = ok && !gitrules.HoldsBranches(fold(target))
	}
	if ok && at.part == gitrules.CommonDir {
		// Git does not ask for a HEAD there, so nothing else would protect it.
		_, err := os.Lstat(target + "/HEAD")
		ok = policy.Parent(dir) == target+"/worktrees" && (err == nil || path.Base(target) == ".git")
	}
	return g.gitDenial(e.path, "a git pointer file that leads where hooks and config are not protected"), !ok
}

// fixedPath resolves a path that git will use, and reports whether whatever is
// there is guarded or out of reach, and is reached by no link that can be changed.
func (g *Guard) fixedPath(dir, text string) (string, bool) {
	if !strings.HasPrefix(text, "/") {
		text = dir + "/" + text
	}
	resolved, links := new(fspath.Resolver).Resolve(text)
	for _, link := range links {
		if g.rules.native(link) || g.rules.write(link).Allowed() {
			return resolved, false
		}
	}
	return resolved, len(resolved) < unix.PathMax && !g.rules.native(resolved) && g.rules.exact.Read(resolved).Allowed()
}
