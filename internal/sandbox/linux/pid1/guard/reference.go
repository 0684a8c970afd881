//go:build linux

package guard

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// reference is a file through which git reaches other paths: a .git, a commondir,
// or a config. To judge it when it is written is not enough, since a later link or
// move can change where it leads. So the guard keeps track of each, for good.
type reference struct {
	file string
	text string // a pointer's target as last seen, for when a mode hides it
}

func (ref reference) part() gitrules.Part { return gitrules.PartOf(fold(path.Base(ref.file))) }

// references is the guard's index of them. It changes only while the tree is held
// alone, and may list too much: what it finds is checked against the disk.
type references struct {
	ledger ledger
	all    map[string]reference       // by file
	routes map[string]map[string]bool // a folded path, and the files that lie or lead through it
	obeyed map[string][]obeyedPath    // by folded path
	common map[string]string          // the folded target of a commondir, and that file

	expires atomic.Int64 // since started; the host changes things too
	started time.Time

	searched time.Time // see searchBefore

	// lastRead maps a config file that names other paths to its content. A command
	// can keep the guard from reading it again, with a mode or a lease.
	lastRead sync.Map
}

// readKnownConfigs runs before any command does.
func (g *Guard) readKnownConfigs() {
	for _, rule := range g.config.Files.Protect {
		if rule.Role == policy.RoleGitConfig && rule.Glob == "" {
			g.disk(move{}).Follow(rule.Base)
		}
	}
}

// disk shows git's files as they will be after the move.
func (g *Guard) disk(m move) gitrules.Disk {
	read := func(file string) []byte {
		now := file
		if m.from != "" {
			now = m.source(m.follow(file).end)
		}
		data, err := fspath.ReadSmall(now)
		switch {
		case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.EWOULDBLOCK):
			last, _ := g.refs.lastRead.Load(now)
			data, _ = last.([]byte)
		case gitrules.NamesPaths(data):
			g.refs.lastRead.Store(now, data)
		default:
			g.refs.lastRead.Delete(now)
		}
		return data
	}
	resolve := func(p string) string { return m.follow(p).end }
	return gitrules.Disk{Read: read, Folders: fspath.Subfolders, Real: resolve, Home: g.config.Home}
}

// onRoute reports whether a reference may lie at or below p, or lead through it.
func (x *references) onRoute(p string) bool { return x.routes[fold(p)] != nil }

func (x *references) stale() bool { return int64(time.Since(x.started)) >= x.expires.Load() }

// Begin is called before each command, which must meet what the host has changed until then.
func (g *Guard) Begin() {
	g.refs.expires.Store(0)
	g.recent.forget(false)
}

// catchUp brings the index up to date with other guards, and at times with the host.
func (g *Guard) catchUp() {
	g.prepared.Do(g.prepare)
	g.recent.forget(false)
	x, begun := &g.refs, time.Now()
	anew := x.stale()
	var due []reference
	if anew {
		due = slices.Collect(maps.Values(x.all))
		x.all, x.routes = map[string]reference{}, map[string]map[string]bool{}
		x.obeyed, x.common = map[string][]obeyedPath{}, map[string]string{}
	}
	for _, ref := range append(due, x.ledger.news()...) {
		if g.guards(ref.file) || g.guards(path.Clean(gitrules.From(policy.Parent(ref.file), ref.text))) {
			g.index(ref)
		}
	}
	if anew {
		g.indexKnown()
		// However many there are, this takes a twentieth of the time at most.
		x.expires.Store(int64(time.Since(x.started) + max(time.Second, 20*time.Since(begun))))
	}
}

func (g *Guard) guards(path string) bool {
	_, guarded := g.rules.root(path)
	return guarded
}

// indexKnown adds what the known repositories say of their work trees and submodules.
func (g *Guard) indexKnown() {
	for _, rule := range g.rules.repository {
		if knownPart(rule.PathRule) != gitrules.Config {
			continue
		}
		g.index(reference{file: rule.Base})
		for _, w := range g.disk(move{}).Dependants(policy.Parent(rule.Base)) {
			g.index(reference{file: w.GitDir + "/commondir"})
			g.index(reference{file: w.GitDir + "/config"})
			if w.Top != "" {
				g.discover(w.Top + "/.git")
			}
		}
	}
}

// discover indexes a reference that the host made. It goes into the ledger too,
// since a command can remove what led to it.
func (g *Guard) discover(file string) {
	if _, known := g.refs.all[file]; !known {
		g.index(reference{file: file})
		if ref, ok := g.refs.all[file]; ok && len(g.reachOf(ref, move{}).routes()) > 0 {
			_ = g.refs.ledger.add(ref) // a full disk must not stop the command
		}
	}
}

// current reads a reference again. It is not ok if the file is gone.
func (g *Guard) current(ref reference) (_ reference, ok bool) {
	if dir := policy.Parent(ref.file); isGone(ref.file) || fspath.Real(dir) != dir {
		return ref, false
	}
	if part := ref.part(); part == gitrules.DotGit || part == gitrules.CommonDir {
		if data, err := fspath.ReadSmall(ref.file); err == nil || errors.Is(err, fspath.ErrNotRegular) {
			text, _ := gitrules.Target(part, data)
			ref.text, _, _ = strings.Cut(strings.ReplaceAll(text, "\n", "\x00"), "\x00")
		}
	}
	return ref, true
}

func (g *Guard) index(ref reference) {
	x := &g.refs
	ref, ok := g.current(ref)
	if !ok {
		return
	}
	x.all[ref.file] = ref
	reach := g.reachOf(ref, move{})
	mark := func(p string) {
		for p = fold(p); p != "/" && !x.routes[p][ref.file]; p = policy.Parent(p) {
			if x.routes[p] == nil {
				x.routes[p] = map[string]bool{}
			}
			x.routes[p][ref.file] = true
		}
	}
	mark(ref.file)
	for _, route := range reach.routes() {
		for _, p := range route.passed {
			mark(p)
		}
	}
	for _, o := range reach.obeyed {
		if key := fold(o.end); g.rules.write(o.end).Allowed() && !slices.ContainsFunc(x.obeyed[key], o.same) {
			x.obeyed[key] = append(x.obeyed[key], o)
		}
	}
	switch {
	case len(reach.targets) == 0:
	case ref.part() == gitrules.CommonDir:
		x.common[fold(reach.targets[0].end)] = ref.file
	case ref.part() == gitrules.DotGit:
		g.index(reference{file: reach.targets[0].end + "/commondir"})
	}
}

// isCommonDir reports whether a work tree takes its config and hooks from the
// folder. Git then does not ask for a HEAD there.
func (g *Guard) isCommonDir(folded string) bool {
	file, ok := g.refs.common[folded]
	return ok && !isGone(file)
}

// through returns the references that may lie in or lead through the paths.
func (g *Guard) through(paths ...string) []reference {
	files := map[string]bool{}
	for _, p := range paths {
		maps.Copy(files, g.refs.routes[fold(p)])
	}
	var found []reference
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if ref, ok := g.current(g.refs.all[file]); ok {
			found = append(found, ref)
		}
	}
	return found
}

// meet indexes the repositories around dir, before the first change there. Those
// that the host has put in subfolders are in no rule and no ledger.
func (r *request) meet(dir string) error {
	root, guarded := r.rules.root(dir)
	if !guarded {
		return nil
	}
	top, looked := dir, time.Now()
	for ; len(top) > len(root) && !r.recent.hasMet(top); top = policy.Parent(top) {
		var st unix.Stat_t
		if _, known := r.refs.all[top+"/.git"]; known || unix.Lstat(top+"/.git", &st) != nil {
			continue
		}
		if err := r.exclusive(); err != nil {
			return err
		}
		r.discoverAt(top)
	}
	r.recent.noteMet(dir, top, looked)
	return nil
}

func (g *Guard) discoverAt(top string) {
	g.discover(top + "/.git")
	g.discover(top + "/.git/config")
}

// searchEvery is how long one search for the host's repositories stays good.
const searchEvery = time.Minute

// searchBefore finds the repositories that the host has put anywhere in the guarded
// folders, before a link is made that leads where git's files are not checked.
// Such links are rare, and only through one can such a repository be led astray.
func (r *request) searchBefore(link, target string) error {
	end := path.Clean(gitrules.From(policy.Parent(link), target))
	if r.guards(end) && !gitrules.HoldsBranches(fold(end)) {
		return nil
	}
	end = fspath.Real(end)
	leadsThere := func(native string) bool { return policy.Within(end, native) || policy.Within(native, end) }
	if !slices.ContainsFunc(r.config.Native, leadsThere) && !gitrules.HoldsBranches(fold(end)) || time.Since(r.refs.searched) < searchEvery {
		return nil
	}
	if err := r.exclusive(); err != nil {
		return err
	}
	for _, root := range r.config.Guarded {
		budget := 50_000
		r.search(root, &budget)
	}
	r.refs.searched = time.Now()
	return nil
}

func (g *Guard) search(dir string, budget *int) {
	if *budget--; *budget < 0 || path.Base(dir) == "node_modules" {
		return
	}
	if unix.Access(dir+"/.git", unix.F_OK) == nil {
		g.discoverAt(dir)
	}
	for _, sub := range fspath.Subfolders(dir) {
		if path.Base(sub) != ".git" {
			g.search(sub, budget)
		}
	}
}
