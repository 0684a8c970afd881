//go:build linux || darwin

package scratch

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Commands choose what these trees hold, so they are walked by descriptor: no
// link is followed, and no path is too long.

// eachEntry calls visit for all that is in the folder name of parent.
func eachEntry(parent int, name string, visit func(dir int, name string)) error {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	entries, err := dir.Readdirnames(0)
	for _, entry := range entries {
		visit(fd, entry)
	}
	return err
}

// treeSize counts blocks as du -x does.
func treeSize(path string) (bytes int64, whole bool) {
	var top unix.Stat_t
	whole = unix.Lstat(path, &top) == nil
	linked := map[uint64]bool{}
	var visit func(dir int, name string)
	visit = func(dir int, name string) {
		var st unix.Stat_t
		err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil && st.Dev == top.Dev && !linked[st.Ino] {
			bytes += st.Blocks * 512
			overlaysWork := name == "work" && st.Mode&0o777 == 0 // the kernel's, and empty
			if st.Mode&unix.S_IFMT == unix.S_IFDIR && !overlaysWork {
				err = eachEntry(dir, name, visit)
			} else if st.Nlink > 1 {
				linked[st.Ino] = true
			}
		}
		counted := err == nil || errors.Is(err, fs.ErrNotExist)
		whole = whole && counted
	}
	visit(unix.AT_FDCWD, path)
	return bytes, whole
}

// RemoveTree removes all that it can of a tree that no command uses.
func RemoveTree(path string) error {
	if err := remove(unix.AT_FDCWD, path); err != nil {
		return &fs.PathError{Op: "empty", Path: path, Err: err}
	}
	return nil
}

func remove(parent int, name string) (err error) {
	defer func() {
		if errors.Is(err, fs.ErrNotExist) {
			err = nil // another Clear was first
		}
	}()
	var st unix.Stat_t
	if err := unix.Fstatat(parent, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return unix.Unlinkat(parent, name, 0)
	}
	// A mount point answers EBUSY, and so is never entered.
	if err := unix.Unlinkat(parent, name, unix.AT_REMOVEDIR); !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Go's module cache is read-only. Only folders are changed: a file may be a
	// hard link to one that stays.
	if st.Mode&0o700 != 0o700 {
		if err := unix.Fchmodat(parent, name, 0o700, 0); err != nil {
			return err
		}
	}
	var first error
	err = eachEntry(parent, name, func(dir int, entry string) { first = cmp.Or(first, remove(dir, entry)) })
	return cmp.Or(first, err, unix.Unlinkat(parent, name, unix.AT_REMOVEDIR))
}
