//go:build linux

package layers

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// way is a tree of the paths to mount points. A command that ran without a mount may
// have removed its point, or put something else there.
type way struct {
	kind plan.Type
	next map[string]*way
}

func (w *way) add(path string, kind plan.Type) {
	for name := range strings.SplitSeq(path[1:], "/") {
		if w.kind = plan.Folder; w.next == nil {
			w.next = map[string]*way{}
		}
		if w.next[name] == nil {
			w.next[name] = new(way)
		}
		w = w.next[name]
	}
	w.kind = kind
}

// clearIn lets the user's own entries show wherever a slot stands in the way.
func (w *way) clearIn(files string) error {
	dir, err := openFolder(files)
	if gone(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.close()
	return w.clear(dir)
}

func (w *way) clear(dir folder) error {
	for name, next := range w.next {
		var err error
		switch st, exists := dir.stat(name); {
		case !exists, next.kind == plan.File && st.Mode&unix.S_IFMT == unix.S_IFREG:
		case next.kind == plan.Folder && isFolder(st):
			err = next.enter(dir, name, st)
		default:
			err = dir.remove(name)
		}
		if err != nil && !gone(err) {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (w *way) enter(parent folder, name string, st unix.Stat_t) error {
	if err := parent.unlock(name, st); err != nil {
		return err
	}
	dir, err := parent.open(name)
	if err != nil {
		return err
	}
	defer dir.close()
	if dir.opaque() {
		err = unix.Fremovexattr(int(dir), opaqueAttribute)
	}
	return errors.Join(err, w.clear(dir))
}

// Settings and indexes lie near the top of a tool's folder. What lies deeper, or among
// many others, is named after its content and cannot be out of date.
const (
	deepest     = 4
	mostEntries = 48  // of a folder in a layer
	mostLooks   = 256 // for each slot and layer
)

// DropOutdated removes the private version of each file that the user has changed since.
func (s *Stack) DropOutdated() {
	for _, used := range s.slots {
		for _, layer := range s.layers {
			dropOutdated(used.files(), layer)
		}
	}
}

func dropOutdated(files, layer string) {
	queue := []string{layer}
	for looks := 0; len(queue) > 0 && looks < mostLooks; queue = queue[1:] {
		path, limit := queue[0], mostEntries
		if path == layer {
			limit = mostLooks
		}
		seen, subfolders := dropOutdatedIn(files, path, limit)
		if looks += seen; strings.Count(path[len(layer):], "/") < deepest-1 {
			queue = append(queue, subfolders...)
		}
	}
}

// dropOutdatedIn does its best: an outdated file is no reason to stop a command.
func dropOutdatedIn(files, path string, limit int) (seen int, subfolders []string) {
	ours, err := openFolder(files + path)
	if err != nil {
		return 0, nil
	}
	defer ours.close()
	theirs, err := openFolder(path)
	if err != nil {
		return 0, nil
	}
	defer theirs.close()
	names := ours.names(limit + 1)
	if len(names) > limit {
		return 1, nil
	}
	for _, name := range names {
		users, exists := theirs.stat(name)
		if !exists {
			continue
		}
		switch private, _ := ours.stat(name); {
		case isFolder(private) && isFolder(users):
			subfolders = append(subfolders, path+"/"+name)
		case !isFolder(private) && users.Ctim.Nano() > private.Ctim.Nano():
			// SQLite would apply the private journal to the user's database.
			for _, suffix := range [...]string{"", "-wal", "-shm", "-journal"} {
				_ = unix.Unlinkat(int(ours), name+suffix, 0)
			}
		}
	}
	return len(names), subfolders
}
