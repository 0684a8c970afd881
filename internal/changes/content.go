//go:build linux || darwin

package changes

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
)

// content is a part of a pack.
type content struct {
	file     *os.File
	at, size int64
}

func (c content) ok() bool { return c.file != nil }

func (c content) reader() io.Reader { return io.NewSectionReader(c.file, c.at, c.size) }

// sameBytes reports whether two readers give the same, which should be size bytes.
func sameBytes(a, b io.Reader, size int64) bool {
	chunk := min(size+1, 64<<10)
	buf := make([]byte, 2*chunk)
	for {
		n, errA := io.ReadFull(a, buf[:chunk])
		m, errB := io.ReadFull(b, buf[chunk:])
		if !bytes.Equal(buf[:n], buf[chunk:][:m]) {
			return false
		}
		if errA != nil || errB != nil {
			return int64(n) == size%chunk && errA == errB //nolint:errorlint // Both are at their end.
		}
	}
}

// sameContent compares a file that is there now.
func sameContent(t *tree, path string, c content) bool {
	file, err := t.read(path)
	if err != nil {
		return false
	}
	defer file.Close()
	if isGitIndex(path) && sameGitIndex(file, c.reader()) {
		return true
	} else if isGitIndex(path) {
		if file, err = t.read(path); err != nil {
			return false
		}
		defer file.Close()
	}
	return sameBytes(file, c.reader(), c.size)
}

// sameVersion compares two contents that a path has had.
func sameVersion(path string, a, b fileVersion) bool {
	if !a.saved.ok() || !b.saved.ok() {
		return !edited(a.State, b.State) && (!a.HasContent() || a.SameInode(b.State))
	}
	return isGitIndex(path) && sameGitIndex(a.saved.reader(), b.saved.reader()) ||
		a.saved.size == b.saved.size && sameBytes(a.saved.reader(), b.saved.reader(), a.saved.size)
}

// holds reports whether the path, whose state is now, has the content of v.
func (e *effect) holds(path string, now pack.State, v fileVersion) bool {
	switch {
	case now.Kind() != v.Kind():
		return false
	case !v.HasContent(), now == v.State && !v.saved.ok():
		return true
	case now.Size != v.Size && !isGitIndex(path):
		return false
	}
	if c := e.find(v); c.ok() {
		return sameContent(&e.tree, path, c)
	}
	return !edited(now, v.State)
}

// fingerprint names a version of a file.
type fingerprint struct {
	inode
	size, mtime int64
}

func fingerprintOf(s pack.State) fingerprint { return fingerprint{inodeIn(s), s.Size, s.Mtime} }

// find returns a version's content. If these commands had no cause to save it, a
// later one has, when it destroyed it.
func (e *effect) find(v fileVersion) content {
	if v.saved.ok() || !v.HasContent() {
		return v.saved
	}
	if e.later == nil {
		e.later = map[fingerprint]content{}
		for _, c := range e.changes {
			e.later[fingerprintOf(c.before.State)], e.later[fingerprintOf(c.after.State)] = content{}, content{}
		}
		for _, other := range e.history {
			if other.end() <= e.start {
				continue
			}
			// A pack that cannot be read only leaves the content unknown.
			_ = e.read(other, packSuffix, func(ev event) {
				key := fingerprintOf(ev.State)
				if found, wanted := e.later[key]; wanted && !found.ok() {
					e.later[key] = ev.content
				}
			})
		}
	}
	return e.later[fingerprintOf(v.State)]
}

// openBefore reads what a file held before the commands, wherever that is now.
func (e *effect) openBefore(c *change) (io.ReadCloser, error) {
	if c.before.saved.ok() || c.to == nil && !c.stayed {
		return e.open("", c.before.fileVersion)
	}
	return e.open(cmp.Or(c.to, c).path, c.before.fileVersion)
}

var errUnknown = errors.New("the content was not saved")

// open reads a version from a pack, or from the path if it is still there.
func (e *effect) open(p string, v fileVersion) (io.ReadCloser, error) {
	if !v.saved.ok() && p != "" {
		if now, err := e.tree.stat(p); err == nil && !edited(now, v.State) {
			return e.tree.read(p)
		}
	}
	if found := e.find(v); found.ok() {
		return io.NopCloser(found.reader()), nil
	}
	return nil, errUnknown
}
