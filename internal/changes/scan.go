//go:build linux || darwin

package changes

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

const (
	scanBatch   = 256 // folders that are listed before their names are counted
	scanChunk   = 8   // neighbours, which one worker lists since they share the way there
	scanWorkers = 8
)

// scanner lists folders level by level. Which are left out of a large tree does not
// depend on the workers' timing, or each command would copy other files.
type scanner struct {
	index
	store   *Store
	tree    *tree
	matcher *policy.Matcher
	earlier map[string]*seenFile
	budget  int
	recent  int64 // see clockTick

	queue, later []*seenFile // folders to list
}

// scan lists the roots. Dependency and build folders come last, so that they are
// the first to be left out. Given the earlier scan, it enters no folder that this
// did not.
func (s *Store) scan(t *tree, earlier map[string]*seenFile) index {
	sc := scanner{store: s, tree: t, matcher: s.policy.Matcher(), earlier: earlier, budget: maxSnapshot}
	sc.Files, sc.recent = make(map[string]*seenFile, len(earlier)), time.Now().Add(-clockTick).UnixNano()
	if earlier != nil {
		sc.budget *= 2
	}
	for _, root := range s.snapshotRoots(t.roots) {
		if state, err := t.stat(root); err == nil && restorable(state) {
			sc.add(&seenFile{Path: root, State: state})
			sc.drain()
		}
	}
	sc.queue = sc.later
	sc.drain()
	for path, f := range sc.Files {
		if isPlaceholder(f, t.roots, sc.matcher) {
			delete(sc.Files, path)
			delete(sc.Files, path+"/.gitignore")
		}
	}
	return sc.index
}

func (sc *scanner) add(f *seenFile) {
	f.Recent = f.Ctime > sc.recent
	if sc.Files[f.Path] = f; !f.IsDir() {
		return
	}
	dirs, old := sc.store.dirs, sc.earlier[f.Path]
	switch {
	case old != nil && old.Opaque, f.Path == dirs.Temp, f.Path == dirs.Cache, !sc.matcher.Read(f.Path).Allowed():
		f.Opaque = true
	case policy.Within(dirs.Home, f.Path):
		f.Opaque, sc.Cut = true, true
	case generated(f.Path+"/-", sc.tree.roots) == f.Path:
		sc.later = append(sc.later, f)
	default:
		sc.queue = append(sc.queue, f)
	}
}

func (sc *scanner) drain() {
	for len(sc.queue) > 0 {
		count := min(len(sc.queue), scanBatch)
		batch := slices.DeleteFunc(sc.queue[:count], sc.leaveOut)
		sc.queue = sc.queue[count:]
		for i, l := range listAll(sc.tree.roots, batch) {
			if errors.Is(l.err, unix.EACCES) {
				l = listFolder(sc.tree, batch[i].Path) // which can unlock it
			}
			batch[i].Opaque = l.err != nil
			for j := range l.files {
				sc.add(&l.files[j])
			}
		}
	}
}

// leaveOut marks a folder for which the snapshot has no room.
func (sc *scanner) leaveOut(dir *seenFile) bool {
	if old := sc.earlier[dir.Path]; len(sc.Files) <= sc.budget || old != nil && old.IsDir() {
		return false
	}
	dir.Opaque, sc.Cut = true, true
	return true
}

type listing struct {
	files []seenFile
	err   error
}

func listAll(roots []string, dirs []*seenFile) []listing {
	listings := make([]listing, len(dirs))
	var taken atomic.Int64
	work := func() {
		t := &tree{roots: roots}
		defer t.close()
		for {
			from := int(taken.Add(scanChunk)) - scanChunk
			if from >= len(dirs) {
				return
			}
			for i := from; i < min(from+scanChunk, len(dirs)); i++ {
				listings[i] = listFolder(t, dirs[i].Path)
			}
		}
	}
	var group sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), scanWorkers, len(dirs)/scanChunk) - 1 {
		group.Go(work)
	}
	work()
	group.Wait()
	return listings
}

func listFolder(t *tree, dir string) listing {
	paths, err := t.list(dir)
	if err != nil {
		return listing{err: err}
	}
	files := make([]seenFile, 0, len(paths))
	for _, p := range paths {
		state, err := t.stat(p)
		if err != nil {
			return listing{err: err}
		} else if restorable(state) {
			files = append(files, seenFile{Path: p, State: state})
		}
	}
	return listing{files: files}
}

// isPlaceholder recognises what a sandbox has made for a mount, by its mark and by a
// name that could need one. These come and go with the sandboxes, and are no command's doing.
func isPlaceholder(f *seenFile, roots []string, matcher *policy.Matcher) bool {
	if f.Mode&(unix.S_ISVTX|0o022) != unix.S_ISVTX {
		return false
	}
	dotted := strings.Contains(f.Path[len(rootOf(f.Path, roots)):], "/.")
	return dotted || matcher.Pinned(f.Path) != nil || !matcher.Write(f.Path).Allowed()
}

// snapshotRoots puts the project first, also where it lies in a root that is too large to scan.
func (s *Store) snapshotRoots(roots []string) []string {
	if root := rootOf(s.dirs.Project, roots); root != "" && policy.Within(s.dirs.Home, root) && root != s.dirs.Project {
		return append([]string{s.dirs.Project}, roots...)
	}
	return roots
}
