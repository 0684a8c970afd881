//go:build linux

package guard

import (
	"hash/maphash"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// recentFor bounds how long the guard can miss that the host has moved a folder,
// and how long it keeps a removed one alive. A call that is being served when
// the host moves its folder has a window of the same kind.
const recentFor = 10 * time.Millisecond

// recent keeps the folders that threads wrote in last. Programs write many files
// in one folder, and one stat is cheaper than opening, naming and judging it.
type recent struct {
	mu    sync.Mutex
	slots [32]*recentFolder // see slotOf; a folder that is in use is taken out
	met   map[string]bool   // folders around which every repository is known
	epoch time.Time         // folders found before this are stale
	armed bool
}

type recentFolder struct {
	tid, start int
	text       string // as the caller spelled it

	folder   folder
	dev, ino uint64
	found    time.Time
}

// folder is an open folder and its real path.
type folder struct {
	dir   int
	path  string
	plain bool // everything in it is known to be writable
}

var slotSeed = maphash.MakeSeed()

// slotOf lets threads share a folder that they name by an absolute path, as Node's pool does.
func (c *recent) slotOf(tid, start int, text string) uint64 {
	if strings.HasPrefix(text, "/") {
		tid, start = 0, 0
	}
	return (maphash.String(slotSeed, text) + uint64(tid*7+max(0, start))) % uint64(len(c.slots))
}

// serves reports whether text has named the folder for the thread, or names it for all.
func (f *recentFolder) serves(tid, start int, text string) bool {
	sameCaller := f.tid == tid && f.start == start
	return f.text == text && (sameCaller || strings.TrimSuffix(text, "/") == f.folder.path)
}

// recall returns the folder that text named before, if it still does.
func (w *walk) recall(text string) (folder, bool) {
	c, slot := &w.recent, w.recent.slotOf(w.call.TID, w.name.dir, text)
	c.mu.Lock()
	f := c.slots[slot]
	if f == nil || !f.serves(w.call.TID, w.name.dir, text) || time.Since(f.found) > recentFor {
		c.mu.Unlock()
		return folder{}, false
	}
	c.slots[slot] = nil
	c.mu.Unlock()
	w.borrowed = append(w.borrowed, f)
	var st unix.Stat_t
	return f.folder, w.call.Stat(f.start, text, &st) == nil && st.Dev == f.dev && st.Ino == f.ino
}

// keep offers the folder that was opened last to later calls.
func (w *walk) keep(text string, f folder, found time.Time) {
	var st unix.Stat_t
	if text == "" && w.name.dir != unix.AT_FDCWD {
		// A copy of the caller's own descriptor would keep its locks alive.
		f.dir, _ = w.hold(unix.Openat(f.dir, ".", folderFlags, 0)) // it is then not the last
	}
	last := len(w.held) - 1
	if last < 0 || w.held[last] != f.dir || unix.Fstat(f.dir, &st) != nil {
		return
	}
	w.held = w.held[:last]
	w.borrowed = append(w.borrowed, &recentFolder{w.call.TID, w.name.dir, text, f, st.Dev, st.Ino, found})
}

func (c *recent) put(f *recentFolder) {
	c.mu.Lock()
	if f.found.After(c.epoch) {
		slot := &c.slots[c.slotOf(f.tid, f.start, f.text)]
		f, *slot = *slot, f
		c.arm()
	}
	c.mu.Unlock()
	if f != nil {
		_ = unix.Close(f.folder.dir)
	}
}

// arm has everything forgotten in time. The caller holds c.mu.
func (c *recent) arm() {
	if !c.armed {
		c.armed = true
		time.AfterFunc(recentFor, func() { c.forget(true) })
	}
}

// hasMet reports whether the repositories in and above dir have just been looked for.
func (c *recent) hasMet(dir string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.met[dir] && time.Since(c.epoch) <= recentFor
}

// noteMet notes that of dir and each folder above it, up to top.
func (c *recent) noteMet(dir, top string, looked time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.met == nil {
		c.met = map[string]bool{}
	}
	for ; len(dir) > len(top) && looked.After(c.epoch); dir = policy.Parent(dir) {
		c.met[dir] = true
		c.arm()
	}
}

// drop follows the removal of a folder, which was empty.
func (c *recent) drop(path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, f := range c.slots {
		if f != nil && f.folder.path == path {
			_ = unix.Close(f.folder.dir)
			c.slots[i] = nil
		}
	}
}

// forget follows every call that may have moved a folder.
func (c *recent) forget(timer bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.epoch, c.armed = time.Now(), c.armed && !timer
	clear(c.met)
	for i, f := range c.slots {
		if f != nil {
			_ = unix.Close(f.folder.dir)
			c.slots[i] = nil
		}
	}
}
