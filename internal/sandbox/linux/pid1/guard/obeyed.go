//go:build linux

package guard

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// obeyedPath is a folder of hooks or an included file that no rule names. A
// relative core.hooksPath makes one in each work tree, even in one made just now.
type obeyedPath struct {
	gitrules.Obeyed
	route
	by string // the reference's file
}

func (o obeyedPath) same(other obeyedPath) bool { return o.by == other.by && o.Obeyed == other.Obeyed }

func (o obeyedPath) place(depth int) place {
	return place{part: gitrules.Hooks, depth: depth, obeyed: o.Obeyed}
}

// findObeyed is findPlace for these paths.
func (g *Guard) findObeyed(p, folded string) place {
	for depth, at := 0, folded; len(g.refs.obeyed) > 0 && at != "/"; depth, at = depth+1, policy.Parent(at) {
		for _, o := range g.refs.obeyed[at] {
			if !isGone(o.by) && (policy.Within(p, o.end) || g.rules.folds(policy.Parent(p))) {
				return o.place(depth)
			}
		}
	}
	return place{}
}

// twinOf returns the protected file that has the same place among the hooks of a
// known work tree. A checkout may give another work tree that very content.
func (g *Guard) twinOf(e entry, at place) (snapshot, bool) {
	if at.obeyed.Relative == "" || at.depth == 0 {
		return snapshot{}, false
	}
	names := strings.Split(e.path, "/")
	below := strings.Join(names[len(names)-at.depth:], "/")
	for _, rule := range g.rules.repository {
		top, _, ok := strings.Cut(rule.Base+"/", "/.git/")
		if !ok {
			continue
		}
		twin, fixed := g.fixedPath(top, at.obeyed.Relative+"/"+below)
		if fixed && twin != e.path && g.rules.exact.Sealed(twin) {
			if file, err := load(entry{dir: unix.AT_FDCWD, name: twin}); err == nil && len(file.data) <= gitrules.MaxConfig {
				return file, true
			}
		}
	}
	return snapshot{}, false
}

func (g *Guard) isTwin(e entry, at place, content snapshot) bool {
	twin, ok := g.twinOf(e, at)
	return ok && bytes.Equal(twin.data, content.data) && (content.stat.Mode&execBits == 0 || twin.stat.Mode&execBits != 0)
}

// admitWorkTree says why a folder may not become a work tree, and otherwise
// tracks the .git that makes it one.
func (g *Guard) admitWorkTree(ref reference, r reach) (d report.Denial, refused bool) {
	for _, o := range r.obeyed {
		if o.Relative != "" && (len(g.hazards(o.route)) > 0 || g.wakes(o.end)) {
			return g.gitDenial(ref.file, "git would then run what is in "+path.Clean(o.Path)+" as hooks, by core.hooksPath"), true
		}
	}
	if ref.text == "" && len(r.obeyed) == 0 {
		return d, false
	}
	return g.track(ref)
}

// wakes reports whether p holds files that a command may have written.
func (g *Guard) wakes(p string) bool {
	protected := slices.ContainsFunc(g.refs.obeyed[fold(p)], func(o obeyedPath) bool { return o.end == p && !isGone(o.by) })
	if p == "" || protected || !g.rules.write(p).Allowed() || g.rules.lifted(p, p) {
		return false
	}
	return filepath.WalkDir(p, func(_ string, e fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR):
			return nil
		case err == nil && !e.IsDir():
			return fs.ErrExist
		}
		return err
	}) != nil
}

// admitDotGit decides whether a folder may be named .git.
func (r *request) admitDotGit(e entry, n need) error {
	if err := r.exclusive(); err != nil {
		return err
	}
	ref := reference{file: e.path}
	if d, refused := r.admitWorkTree(ref, r.reachOf(ref, move{})); refused {
		return r.refuse(e, n, d)
	}
	return nil
}
