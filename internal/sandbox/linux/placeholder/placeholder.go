//go:build linux

// Package placeholder makes the folders and files that mounts need, and removes
// them once no run uses them.
//
// Removing a mount point on the host detaches the mount in every sandbox, so
// each run holds a shared lock on its placeholders and only the last one out
// removes them. The sticky bit marks them, which lets any later run clear
// what a crash left behind.
package placeholder

import (
	"errors"
	"io/fs"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

const (
	folderMode = unix.S_ISVTX | 0o755
	fileMode   = unix.S_ISVTX | 0o644
)

// Shape is what stands in for a missing path.
type Shape struct {
	File    bool
	Content string

	// Ignored puts a .gitignore in a folder. Without it `git clean` and
	// `git stash -u` fail on the mount inside, and remove it from outside.
	Ignored bool
}

const (
	ignoreName = ".gitignore"
	ignoreAll  = "# This folder is deadbolt's, and goes when the last sandboxed command ends.\n*\n"
)

// Set is the placeholders of one run. The zero value is empty.
type Set struct {
	held  []held
	paths map[string]bool // of held
}

type held struct {
	path  string
	shape Shape
	lease lease.Lease
	ours  bool

	marked bool // when it was taken; on some disks no mark sticks
}

func marked(st *unix.Stat_t) bool {
	return st.Mode&(unix.S_ISVTX|0o022) == unix.S_ISVTX && int(st.Uid) == os.Geteuid()
}

// Hold makes sure that path exists until Release. The path has no links, and
// root, which is one of its ancestors, exists.
func (s *Set) Hold(root, path string, shape Shape) error {
	if parent := policy.Parent(path); parent != root {
		if err := s.Hold(root, parent, Shape{}); err != nil {
			return err
		}
	}
	// The host's `git clean` may have taken it since.
	if s.paths[path] && unix.Access(path, unix.F_OK) == nil {
		return nil
	}
	// Each retry means that another run removed the placeholder just now.
	for range 1000 {
		if done, err := s.try(path, shape); done || err != nil {
			return wrap(path, err)
		}
	}
	return wrap(path, unix.EBUSY)
}

func wrap(path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "make", Path: path, Err: err}
}

func (s *Set) try(path string, shape Shape) (done bool, err error) {
	var st unix.Stat_t
	made := false
	if err = unix.Lstat(path, &st); errors.Is(err, unix.ENOENT) {
		if err = create(path, shape); errors.Is(err, unix.EEXIST) {
			return false, nil
		}
		made = true
	} else if err == nil && !marked(&st) && !modeless(&st) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	taken, err := take(path, lease.Shared, &st)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	s.held = append(s.held, held{path, shape, taken, made || marked(&st), marked(&st)})
	if s.paths == nil {
		s.paths = map[string]bool{}
	}
	s.paths[path] = true
	if made && shape.Ignored {
		ignore(int(taken.Fd()))
	}
	return true, nil
}

// ignore is a courtesy to git; the folder does its job without.
func ignore(dir int) {
	if linkNew(dir, ignoreName, ignoreAll, 0o644) != nil {
		_ = writeNew(dir, ignoreName, ignoreAll, 0o644)
	}
}

// modeless reports a mode such as Windows drives show for everything. There the
// mark does not stick, so the path may be another run's placeholder.
func modeless(st *unix.Stat_t) bool {
	kind := st.Mode & unix.S_IFMT
	return st.Mode&0o7777 == 0o777 && (kind == unix.S_IFDIR || kind == unix.S_IFREG)
}

func openNoLinks(path string, flags uint64) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// inParent calls do with the folder of path, reached without following a link
// that a running command may have planted since the path was resolved.
func inParent(path string, do func(dir int, name string) error) error {
	dir, err := openNoLinks(policy.Parent(path), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return do(dir, filepath.Base(path))
}

func create(path string, shape Shape) error {
	return inParent(path, func(dir int, name string) error {
		if !shape.File {
			return unix.Mkdirat(dir, name, folderMode)
		}
		// The host's git must never see the file without its content.
		if err := linkNew(dir, name, shape.Content, fileMode); err == nil || errors.Is(err, unix.EEXIST) {
			return err
		}
		// Some disks have no nameless files.
		draft := name + ".deadbolt-" + strconv.FormatUint(rand.Uint64(), 36)
		if err := writeNew(dir, draft, shape.Content, fileMode); err != nil {
			return err
		}
		return errors.Join(unix.Linkat(dir, draft, dir, name, 0), unix.Unlinkat(dir, draft, 0))
	})
}

// linkNew fills a file before it has a name, by which a running command could
// write to it too.
func linkNew(dir int, name, content string, mode uint32) error {
	fd, err := unix.Openat(dir, ".", unix.O_WRONLY|unix.O_TMPFILE|unix.O_CLOEXEC, mode)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, []byte(content)); err != nil {
		return err
	}
	return unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), dir, name, unix.AT_SYMLINK_FOLLOW)
}

func writeNew(dir int, name, content string, mode uint32) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
	if err != nil {
		return err
	}
	_, err = unix.Write(fd, []byte(content))
	if err = errors.Join(err, unix.Close(fd)); err != nil {
		return errors.Join(err, unix.Unlinkat(dir, name, 0))
	}
	return nil
}

// removeUnchanged removes a file if it still holds content.
func removeUnchanged(dir int, name, content string) error {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	found := make([]byte, len(content)+1)
	if n, err := unix.Read(fd, found); err != nil || string(found[:n]) != content {
		return unix.ENOTEMPTY
	}
	return unix.Unlinkat(dir, name, 0)
}

// take leases path, and fills in st for what it has leased.
func take(path string, mode lease.Mode, st *unix.Stat_t) (lease.Lease, error) {
	fd, err := openNoLinks(path, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return lease.Lease{}, err
	}
	if err := unix.Fstat(fd, st); err != nil {
		return lease.Lease{}, errors.Join(err, unix.Close(fd))
	}
	return lease.Adopt(os.NewFile(uintptr(fd), path), mode)
}

// Release removes the placeholders that no other run holds and that nobody has
// filled. What cannot be removed keeps its mark for the next run.
func (s *Set) Release() {
	for _, h := range slices.Backward(s.held) {
		if h.ours && h.lease.Change(lease.TrySole) == nil {
			h.remove()
		}
		h.lease.Release()
	}
	*s = Set{}
}

// Sweep removes path if it is a placeholder that no run holds, and reports whether it was.
func Sweep(path string, shape Shape) bool {
	var st unix.Stat_t
	if unix.Lstat(path, &st) != nil || !marked(&st) {
		return false
	}
	taken, err := take(path, lease.TrySole, &st)
	if err == nil {
		(&Set{held: []held{{path, shape, taken, true, true}}}).Release()
	}
	return err == nil
}

func (h held) remove() {
	var st unix.Stat_t
	fd := int(h.lease.Fd())
	if unix.Fstat(fd, &st) != nil || h.marked && !marked(&st) { // a command has claimed it
		return
	}
	err := inParent(h.path, func(dir int, name string) error {
		if st.Mode&unix.S_IFMT == unix.S_IFDIR {
			if removeUnchanged(fd, ignoreName, ignoreAll) != nil && h.shape.Ignored {
				_ = removeUnchanged(fd, ignoreName, "") // its run was killed before it could fill it
			}
			return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
		}
		return removeUnchanged(dir, name, h.shape.Content)
	})
	if errors.Is(err, unix.ENOTEMPTY) {
		// It is the user's now. If the mark stays, the next run tries again.
		_ = unix.Fchmod(fd, st.Mode&0o7777&^unix.S_ISVTX)
	}
}

// Len counts the placeholders that have been taken.
func (s *Set) Len() int { return len(s.held) }

// Empty reports whether the set holds nothing.
func (s *Set) Empty() bool { return len(s.held) == 0 }

// Paths yields the paths that are held.
func (s *Set) Paths() iter.Seq[string] { return maps.Keys(s.paths) }
