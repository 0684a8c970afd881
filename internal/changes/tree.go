//go:build linux || darwin

package changes

import (
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// tree reaches paths from outside the sandbox without following a link, any of
// which a command may have planted. It keeps the folders of the last path open.
type tree struct {
	roots []string

	// need is the owner's rights that a folder in the roots must have. One that lacks
	// them gets them until close. With zero, nothing is changed.
	need     uint32
	modes    map[string]uint32 // what close sets
	recorder *pack.Recorder    // of the changes to modes, if any

	open []openFolder // from the top down
}

type openFolder struct {
	path string
	fd   int
}

// The values of need.
const (
	toLook   = 0o500
	toChange = 0o700
)

func (t *tree) folder(dir string) (int, error) {
	for len(t.open) > 0 && !policy.Within(dir, t.open[len(t.open)-1].path) {
		t.pop()
	}
	if len(t.open) == 0 {
		fd, err := unix.Open("/", searchFlags, 0)
		if err != nil {
			return -1, err
		}
		t.open = append(t.open, openFolder{"/", fd})
	}
	for {
		top := t.open[len(t.open)-1]
		if top.path == dir {
			return top.fd, nil
		}
		base, _, _ := strings.Cut(strings.TrimPrefix(dir[len(top.path):], "/"), "/")
		n := t.nameIn(top.fd, path.Join(top.path, base))
		t.unlock(n)
		fd, err := unix.Openat(n.Dir, n.Base, searchFlags|unix.O_NOFOLLOW, 0)
		if err != nil {
			return -1, err
		}
		t.open = append(t.open, openFolder{n.Path, fd})
	}
}

func (t *tree) pop() {
	unix.Close(t.open[len(t.open)-1].fd)
	t.open = t.open[:len(t.open)-1]
}

func (t *tree) unlock(n pack.Name) {
	if t.need == 0 || n.Root == "" || os.Geteuid() == 0 {
		return
	}
	s, _ := n.Stat() // opening it gives the error
	if s.IsDir() && s.Mode&t.need != t.need && t.chmod(n, s.Perm()|t.need) == nil {
		t.setMode(n.Path, s.Perm())
	}
}

func (t *tree) chmod(n pack.Name, mode uint32) error {
	return t.recorder.Chmod(n, func() error { return n.Chmod(mode) })
}

// setMode has close give a folder a mode.
func (t *tree) setMode(dir string, mode uint32) {
	if t.modes == nil {
		t.modes = map[string]uint32{}
	}
	t.modes[dir] = mode
}

// close sets the folders' modes, and returns the failures by path. The tree can be used again.
func (t *tree) close() map[string]error {
	need, failures := t.need, map[string]error{}
	t.need = 0
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(t.modes))) {
		n, s, err := t.look(dir)
		if err == nil && s.IsDir() {
			if s, err = n.Stat(); err == nil && s.Perm() != t.modes[dir] {
				err = t.chmod(n, t.modes[dir])
			}
		}
		if err != nil {
			failures[dir] = err
		}
	}
	for len(t.open) > 0 {
		t.pop()
	}
	t.need, t.modes = need, nil
	return failures
}

func (t *tree) nameIn(dir int, p string) pack.Name {
	return pack.Name{Dir: dir, Base: path.Base(p), Path: p, Root: rootOf(p, t.roots)}
}

// name is valid until the tree is asked about a path in another folder.
func (t *tree) name(p string) (pack.Name, error) {
	dir, err := t.folder(policy.Parent(p))
	return t.nameIn(dir, p), err
}

// look finds nothing at a path that leads through a link or a file.
func (t *tree) look(p string) (pack.Name, pack.State, error) {
	n, err := t.name(p)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return n, pack.State{}, nil
	} else if err != nil {
		return n, pack.State{}, err
	}
	s, err := n.Stat()
	if mode, ok := t.modes[p]; ok && s.IsDir() {
		s.Mode = s.Kind() | mode
	}
	return n, s, err
}

func (t *tree) stat(p string) (pack.State, error) {
	_, s, err := t.look(p)
	return s, err
}

// read opens a file, or the target of a link.
func (t *tree) read(p string) (io.ReadCloser, error) {
	n, s, err := t.look(p)
	switch {
	case err != nil:
		return nil, err
	case !s.HasContent():
		return nil, unix.ENOENT
	}
	return n.Open(s)
}

// list returns the paths in a folder, in order.
func (t *tree) list(dir string) ([]string, error) {
	fd, err := t.folder(dir)
	if err == nil {
		fd, err = unix.Openat(fd, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), dir)
	defer f.Close()
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	prefix := strings.TrimSuffix(dir, "/") + "/"
	for i, name := range names {
		names[i] = prefix + name
	}
	return names, err
}

// walk visits top and, where visit says so, what is in it. It passes over sockets,
// which mean nothing without their process, and devices. It calls unlisted, unless
// nil, for each folder that it cannot read.
func (t *tree) walk(top string, visit func(pack.Name, pack.State) (enter bool), unlisted func(dir string)) {
	n, s, err := t.look(top)
	if err != nil && unlisted != nil {
		unlisted(policy.Parent(top))
	}
	if !restorable(s) || !visit(n, s) || !s.IsDir() {
		return
	}
	paths, err := t.list(top)
	if err != nil && unlisted != nil {
		unlisted(top)
	}
	for _, p := range paths {
		t.walk(p, visit, unlisted)
	}
}

func restorable(s pack.State) bool { return s.HasContent() || s.IsDir() || s.Kind() == unix.S_IFIFO }
