//go:build linux

package layers

import (
	"errors"
	"io/fs"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/project/scratch"
)

// folder is an open one. Commands choose what a slot holds, and may be changing it,
// so slots are walked by descriptor and no link is followed.
type folder int

const (
	folderFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

	// opaqueAttribute marks a folder that conceals those below it.
	opaqueAttribute = "user.overlay.opaque"
)

func openFolder(path string) (folder, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: folderFlags, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return folder(fd), nil
}

func (f folder) open(name string) (folder, error) {
	fd, err := unix.Openat(int(f), name, folderFlags, 0)
	return folder(fd), err
}

func (f folder) close() { unix.Close(int(f)) }

// names lists the entries, or at most limit of them unless that is negative.
func (f folder) names(limit int) (names []string) {
	var entries [4096]byte
	for len(names) != limit {
		n, _ := unix.Getdents(int(f), entries[:]) // what is not listed is left as it is
		if n <= 0 {
			break
		}
		_, _, names = unix.ParseDirent(entries[:n], limit-len(names), names)
	}
	return names
}

func (f folder) stat(name string) (st unix.Stat_t, exists bool) {
	err := unix.Fstatat(int(f), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return st, err == nil
}

func isFolder(st unix.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFDIR }

// isWhiteout reports whether an entry stands for one that a command has removed.
func isWhiteout(st unix.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFCHR && st.Rdev == 0 }

func (f folder) opaque() bool {
	var value [1]byte
	n, _ := unix.Fgetxattr(int(f), opaqueAttribute, value[:]) // most have none
	return n == 1 && value[0] == 'y'
}

// unlock gives the owner every right on the folder name, as Go's module cache does not.
func (f folder) unlock(name string, st unix.Stat_t) error {
	if st.Mode&0o700 == 0o700 {
		return nil
	}
	return f.chmod(name, st.Mode|0o700)
}

func (f folder) chmod(name string, mode uint32) error {
	fd, err := unix.Openat(int(f), name, unix.O_PATH|folderFlags, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Chmod(ownPath(fd), mode&0o7777)
}

func (f folder) remove(name string) error { return scratch.RemoveTree(ownPath(int(f)) + "/" + name) }

func ownPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func gone(err error) bool { return errors.Is(err, fs.ErrNotExist) }
