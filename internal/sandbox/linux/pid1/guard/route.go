//go:build linux

package guard

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// move is a rename that has not happened yet. The zero value moves nothing.
type move struct {
	from, to string
	exchange bool
	folds    bool // letter case is ignored
}

// rebase returns where p is if the folder from is at to.
func (m move) rebase(p, from, to string) (string, bool) {
	if from == "" {
		return p, false
	}
	if moves := policy.Within(p, from) || m.folds && policy.Within(fold(p), fold(from)); !moves {
		return p, false
	}
	names := strings.Split(p, "/")[strings.Count(from, "/")+1:]
	return strings.Join(append([]string{to}, names...), "/"), true
}

// source returns where the thing is now that will be at p, or "" if nothing will.
func (m move) source(p string) string {
	if now, ok := m.rebase(p, m.to, m.from); ok {
		return now
	}
	if now, ok := m.rebase(p, m.from, m.to); !ok || m.exchange {
		return now
	}
	return ""
}

// destination returns where the thing will be that is at p now.
func (m move) destination(p string) string {
	next, ok := m.rebase(p, m.from, m.to)
	if !ok && m.exchange {
		next, _ = m.rebase(p, m.to, m.from)
	}
	return next
}

// route is the way that the kernel takes along a path.
type route struct {
	end    string
	passed []string // each name on it, with the links before it resolved
	links  []string // those that are links, or that a mode keeps from view
}

// follow resolves a path as it will be after the move.
func (m move) follow(text string) route {
	r := route{end: "/"}
	for text != "" {
		var name string
		name, text, _ = strings.Cut(text, "/")
		dir := r.end
		if r.end = path.Join(dir, name); name == "" || name == "." || name == ".." {
			continue
		}
		r.passed = append(r.passed, r.end)
		target, err := os.Readlink(m.source(r.end))
		if err == nil || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENAMETOOLONG) {
			r.links = append(r.links, r.end)
		}
		if err == nil && len(r.links) <= maxLinks {
			r.end, text = "/", gitrules.From(dir, target)+"/"+text
		}
	}
	return r
}

// reach is all that git gets to through a reference.
type reach struct {
	targets []route // what the file itself names
	obeyed  []obeyedPath
}

func (r reach) routes() []route {
	routes := slices.Clone(r.targets)
	for _, o := range r.obeyed {
		routes = append(routes, o.route)
	}
	return routes
}

func (g *Guard) reachOf(ref reference, m move) (r reach) {
	dir, disk := policy.Parent(ref.file), g.disk(m)
	w := gitrules.WorkTree{GitDir: dir}
	if ref.text != "" {
		r.targets = []route{m.follow(gitrules.From(dir, ref.text))}
	}
	switch ref.part() {
	case gitrules.DotGit:
		if w.Top, w.GitDir = dir, ref.file; ref.text != "" {
			w.GitDir = r.targets[0].end
		}
	case gitrules.Config, gitrules.Overlay:
		w.Top = disk.NamedWorkTree(dir)
		for _, p := range gitrules.LocalPaths(dir, disk.Read(ref.file)) {
			r.targets = append(r.targets, m.follow(p))
		}
	default:
	}
	// Git writes commondir last, and the guard lets it lead nowhere else.
	if w.Common = w.GitDir; path.Base(policy.Parent(w.GitDir)) == "worktrees" {
		w.Common = policy.Parent(policy.Parent(w.GitDir))
	}
	for _, o := range disk.Obeys(w, g.config.Files.Git.Inherited) {
		r.obeyed = append(r.obeyed, obeyedPath{o, m.follow(o.Path), ref.file})
	}
	return r
}

// hazards lists the links on a route that a command can change, and its end if
// git's files are not checked there.
func (g *Guard) hazards(r route) []string {
	found := slices.DeleteFunc(slices.Clone(r.links), func(link string) bool {
		return !g.rules.native(link) && !g.rules.write(link).Allowed()
	})
	if g.rules.native(r.end) && r.end != os.DevNull || gitrules.HoldsBranches(fold(r.end)) {
		found = append(found, r.end)
	}
	return found
}

// fixedPath resolves a path that git will use, and reports whether whatever is
// there is guarded or out of reach, and is reached by no link that can be changed.
func (g *Guard) fixedPath(dir, text string) (string, bool) {
	r := move{}.follow(gitrules.From(dir, text))
	return r.end, len(g.hazards(r)) == 0 && len(r.end) < unix.PathMax && g.rules.exact.Read(r.end).Allowed()
}

// hazardsOf lists what keeps a reference from leading only where the guard checks.
func (g *Guard) hazardsOf(ref reference, r reach, m move) (found []string) {
	for _, route := range r.routes() {
		found = append(found, g.hazards(route)...)
	}
	if ref.part() == gitrules.CommonDir && ref.text != "" {
		// Git does not ask for a HEAD there, so the folder may never have been inspected.
		common := r.targets[0].end
		inspected := path.Base(common) == ".git" || hasHead(entry{dir: unix.AT_FDCWD, name: m.source(common + "/HEAD")})
		if !inspected || policy.Parent(policy.Parent(ref.file)) != common+"/worktrees" {
			found = append(found, common)
		}
	}
	return found
}

// vetPointer says why a pointer may not have the content.
func (g *Guard) vetPointer(e entry, at place, content []byte) (d report.Denial, refused bool) {
	d = g.gitDenial(e.path, "a git pointer file that leads where hooks and config are not protected")
	text, ok := gitrules.Target(at.part, content)
	if !ok || text == "" {
		return d, !ok
	}
	ref := reference{e.path, text}
	target, fixed := g.fixedPath(policy.Parent(e.path), text)
	r := g.reachOf(ref, move{})
	if !fixed || at.part == gitrules.CommonDir && len(g.hazardsOf(ref, reach{targets: r.targets}, move{})) > 0 {
		return d, true
	}
	if next, ok := g.current(reference{file: target + "/commondir"}); ok && at.part == gitrules.DotGit {
		if len(g.hazardsOf(next, reach{targets: g.reachOf(next, move{}).targets}, move{})) > 0 {
			return d, true
		}
	}
	return g.admitWorkTree(ref, r)
}

// track has every guard follow a reference from now on.
func (g *Guard) track(ref reference) (d report.Denial, refused bool) {
	if err := g.refs.ledger.add(ref); err != nil {
		return g.gitDenial(ref.file, "deadbolt could not note where it leads: "+errorText(err)), true
	}
	return d, false
}

// divertedBy returns a reference that a link at p would lead elsewhere.
func (g *Guard) divertedBy(p string) (reference, bool) {
	same := func(other string) bool {
		return other == p || fold(other) == fold(p) && g.rules.folds(policy.Parent(p))
	}
	for _, ref := range g.through(p) {
		for _, r := range g.reachOf(ref, move{}).routes() {
			// Nothing is gained by leading a path that is unchecked as it is.
			if slices.ContainsFunc(r.passed, same) && !g.rules.native(r.end) {
				return ref, true
			}
		}
	}
	return reference{}, false
}

// followMove refuses a rename after which a reference would lead somewhere
// unchecked. It answers as between two disks: mv then copies, and each name is judged.
func (r *request) followMove(from, to entry, exchange bool) error {
	dotGit := gitrules.PartOf(fold(to.name)) == gitrules.DotGit || exchange && gitrules.PartOf(fold(from.name)) == gitrules.DotGit
	if !dotGit && !r.refs.onRoute(from.path) && !r.refs.onRoute(to.path) {
		return nil
	}
	if err := r.exclusive(); err != nil {
		return err
	}
	if kind, _ := from.kind(); kind != unix.S_IFDIR && !exchange {
		return nil // a link and a pointer are judged by their new names
	}
	m := move{from.path, to.path, exchange, r.rules.folds(policy.Parent(to.path))}
	refs := r.through(from.path, to.path)
	if dotGit {
		refs = append(refs, reference{file: from.path}, reference{file: to.path})
	}
	for _, ref := range refs {
		moved := reference{m.destination(ref.file), ref.text}
		if moved.part() == gitrules.Ordinary || m.source(moved.file) != ref.file || isGone(ref.file) {
			continue
		}
		if !r.staysSound(ref, moved, m) {
			return unix.EXDEV
		}
		if err := r.refs.ledger.add(moved); err != nil {
			return err
		}
	}
	return nil
}

func (g *Guard) staysSound(ref, moved reference, m move) bool {
	var before reach
	var known []string
	if ref.part() != gitrules.Ordinary {
		before = g.reachOf(ref, move{})
		known = g.hazardsOf(ref, before, move{})
	}
	after := g.reachOf(moved, m)
	for _, hazard := range g.hazardsOf(moved, after, m) {
		if !slices.Contains(known, m.source(hazard)) || m.source(hazard) != hazard {
			return false
		}
	}
	return !slices.ContainsFunc(after.obeyed, func(o obeyedPath) bool {
		now := m.source(o.end)
		return !slices.ContainsFunc(before.obeyed, func(old obeyedPath) bool { return old.end == now }) && g.wakes(now)
	})
}
