//go:build unix

package fspath

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// isLink is os.Lstat without its garbage. A start asks about hundreds of paths.
func isLink(p string) (bool, error) {
	var st unix.Stat_t
	for {
		if err := unix.Lstat(p, &st); !errors.Is(err, unix.EINTR) {
			return st.Mode&unix.S_IFMT == unix.S_IFLNK, err
		}
	}
}

// Locked returns the file or folder of this user's whose mode keeps p from being
// read, or "". A sandboxed command can lock what it may write, to keep it from
// the next start's view, and unlock it in that run.
func Locked(p string) string {
	if !errors.Is(unix.Access(p, unix.R_OK), unix.EACCES) {
		return ""
	}
	var st unix.Stat_t
	for p != "/" && unix.Stat(p, &st) != nil {
		p = filepath.Dir(p)
	}
	if int(st.Uid) != os.Geteuid() {
		return ""
	}
	return p
}

// Writable reports whether this user can make something in the folder p, after
// making p itself if need be.
func Writable(p string) bool {
	err := unix.Access(p, unix.W_OK)
	if errors.Is(err, unix.ENOENT) && p != "/" {
		return Writable(filepath.Dir(p))
	}
	return err == nil
}
