//go:build linux

package pid1

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// Mounts are made by descriptor, and no path is followed through a link: the
// plan's paths have none, so one that appears was planted by another sandbox.

const (
	attrWritable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	attrReadOnly = attrWritable | unix.MOUNT_ATTR_RDONLY
	// A device can be written through a read-only mount, but its mode cannot.
	attrDevice = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_RDONLY
)

var errChanged = errors.New("it changed while the sandbox was being built")

// locate opens a path itself, even if that is a link.
func locate(dir int, path string) (int, error) {
	fd, err := unix.Openat2(dir, path, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	return fd, os.NewSyscallError("openat2", err)
}

// cloneTree returns a detached copy of the mounts at and below path.
func cloneTree(dir int, path string, attr uint64) (int, error) {
	fd, err := locate(dir, path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(fd)
	tree, err := unix.OpenTree(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attr}); err != nil {
		unix.Close(tree)
		return -1, os.NewSyscallError("mount_setattr", err)
	}
	return tree, nil
}

// attach mounts a detached tree on path, which must have the given type, and
// closes the tree.
func attach(tree int, path string, want plan.Type) error {
	defer unix.Close(tree)
	fd, err := locate(unix.AT_FDCWD, path)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var point, source unix.Stat_t
	if err := errors.Join(unix.Fstat(fd, &point), unix.Fstat(tree, &source)); err != nil {
		return os.NewSyscallError("fstat", err)
	}
	if typeOf(&point) != want || typeOf(&source) != want {
		return errChanged
	}
	return os.NewSyscallError("move_mount", unix.MoveMount(tree, "", fd, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

// bind mounts source, which is relative to dir, on path.
func bind(dir int, source, path string, want plan.Type, attr uint64) error {
	tree, err := cloneTree(dir, source, attr)
	if err != nil {
		return err
	}
	return attach(tree, path, want)
}

func typeOf(st *unix.Stat_t) plan.Type {
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return plan.Folder
	case unix.S_IFLNK:
		return plan.Link
	}
	return plan.File
}

// makeEntry makes an empty folder or file.
func makeEntry(dir int, path string, kind plan.Type, mode uint32) error {
	if kind == plan.Folder {
		return os.NewSyscallError("mkdirat", unix.Mkdirat(dir, path, mode))
	}
	return os.NewSyscallError("mknodat", unix.Mknodat(dir, path, unix.S_IFREG|mode, 0))
}
