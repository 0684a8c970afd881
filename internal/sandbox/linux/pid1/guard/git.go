//go:build linux

package guard

import (
	"bytes"
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// place is what git makes of a path.
type place struct {
	part  gitrules.Part // Head only where the folder is not a git folder yet
	depth int           // how far below the part's own name the path lies
	known bool          // the repository was known at the start, and cannot be deleted

	obeyed gitrules.Obeyed // set where a config, and not the name, makes the path live; part is then Hooks
}

// takes reports whether a thing of that kind is inert there, whatever it holds.
func (p place) takes(e entry, kind uint32) bool {
	if kind == unix.S_IFDIR {
		return p.obeyed.Hooks || p.depth == 0 && (!p.known || p.part == gitrules.Hooks)
	}
	return p.part == gitrules.Hooks && p.depth == 1 && gitrules.IsInert(e.name)
}

func (p place) isConfig() bool { return p.part == gitrules.Config || p.part == gitrules.Overlay }

// hasCheckedContent reports whether a file is judged by what it says.
func (p place) hasCheckedContent() bool { return p.isConfig() || p.isPointer() }

func (p place) isPointer() bool {
	return !p.known && (p.part == gitrules.DotGit || p.part == gitrules.CommonDir)
}

// isDrafted reports whether what is written to e is judged when the file is closed.
func (r *request) isDrafted(e entry, at place) (bool, error) {
	switch {
	case at.part == gitrules.Head:
		return r.mustBeStray(e)
	case at.part == gitrules.Hooks && !at.takes(e, unix.S_IFREG):
		_, hasTwin := r.twinOf(e, at)
		return hasTwin, nil
	}
	return at.isPointer() || at.isConfig() && !at.known, nil
}

func (p place) what() string {
	switch {
	case p.obeyed.Path != "":
		return "a protected name (" + p.obeyed.Why() + ")"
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
			return place{part: knownPart(rule.PathRule), depth: strings.Count(folded[len(rule.folded):], "/"), known: true}
		}
	}
	if at := g.findObeyed(e.path, folded); at.part != gitrules.Ordinary || e.name == "" {
		return at
	}
	part, depth := gitrules.Locate(folded, func(up int, dir string) bool { return g.mayBeGitFolder(e.dir, up, dir) })
	if part == gitrules.Head {
		foundByGit := e.name == "HEAD" || g.rules.folds(policy.Parent(e.path))
		if !foundByGit || isGitFolder(e.dir, policy.Parent(folded)) {
			return place{}
		}
	}
	return place{part: part, depth: depth}
}

func isHead(e entry) bool { return gitrules.PartOf(fold(e.name)) == gitrules.Head }

func knownPart(rule policy.PathRule) gitrules.Part {
	switch {
	case rule.Role == policy.RoleGitHooks:
		return gitrules.Hooks
	case rule.Role == policy.RoleGitPointer:
		return gitrules.DotGit
	case gitrules.PartOf(path.Base(rule.Base)) == gitrules.Overlay:
		return gitrules.Overlay
	}
	return gitrules.Config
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
	if d, refused := r.vet(e, at, old.data, file); refused {
		if at.isConfig() && r.holdConfig(e, old.data, file.data, r.call.TID) {
			return nil
		}
		return r.refuse(e, needNothing, d)
	}
	return r.act(func() error { return file.install(e, flags) })
}

// vet says why a file whose content is judged may not change from old to next.
func (g *Guard) vet(e entry, at place, old []byte, next snapshot) (d report.Denial, refused bool) {
	switch {
	case at.isConfig():
		return g.vetConfig(e, at, old, next.data)
	case at.part == gitrules.Head:
		return g.vetHead(e, next.data)
	case at.part == gitrules.Hooks:
		return g.gitDenial(e.path, at.what()), !g.isTwin(e, at, next)
	case bytes.Equal(old, next.data):
		return d, false
	}
	return g.vetPointer(e, at, next.data)
}
