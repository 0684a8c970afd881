//go:build unix

package fspath

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
)

// These spare package os's garbage, and the calls with which it tries to poll each file.

func lstat(path string) answer {
	var st unix.Stat_t
	err := posix.Restarting(func() error { return unix.Lstat(path, &st) })
	return answer{Info: infoOf(&st), err: err}
}

func stat(path string) answer {
	var st unix.Stat_t
	err := posix.Restarting(func() error { return unix.Stat(path, &st) })
	return answer{Info: infoOf(&st), err: err}
}

func infoOf(st *unix.Stat_t) Info {
	mode := fs.FileMode(st.Mode) & fs.ModePerm
	if st.Mode&unix.S_ISVTX != 0 {
		mode |= fs.ModeSticky
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG, 0:
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	case unix.S_IFSOCK:
		mode |= fs.ModeSocket
	case unix.S_IFCHR, unix.S_IFBLK:
		mode |= fs.ModeDevice
	default:
		mode |= fs.ModeIrregular
	}
	return Info{mode, int(st.Uid), uint64(st.Dev), st.Ino} //nolint:unconvert,nolintlint // The type differs between systems.
}

func read(path string, limit int) (string, error) {
	var fd int
	err := posix.Restarting(func() (err error) {
		fd, err = unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return "", err
	} else if !infoOf(&st).Mode.IsRegular() {
		return "", ErrNotRegular
	}
	var content []byte
	for n := 1; n > 0 && len(content) < limit; content = content[:len(content)+n] {
		content = slices.Grow(content, 4096)
		err := posix.Restarting(func() (err error) {
			n, err = unix.Read(fd, content[len(content):min(cap(content), limit)])
			return err
		})
		if err != nil {
			return "", err
		}
	}
	return string(content), nil
}

func access(question, path string, mode uint32) error {
	return observe(question, path, func(path string) answer { return answer{err: unix.Access(path, mode)} }).err
}

// Locked returns the file or folder of this user's whose mode keeps p from being
// read, or "". A sandboxed command can lock what it may write, to keep it from
// the next start's view, and unlock it in that run.
func Locked(p string) string {
	if !errors.Is(access("readable", p, unix.R_OK), unix.EACCES) {
		return ""
	}
	info, err := Stat(p)
	for err != nil && p != "/" {
		p = filepath.Dir(p)
		info, err = Stat(p)
	}
	if !info.IsUsers() {
		return ""
	}
	return p
}

// Writable reports whether this user can make something in the folder p, after
// making p itself if need be.
func Writable(p string) bool {
	err := access("writable", p, unix.W_OK)
	if errors.Is(err, unix.ENOENT) && p != "/" {
		return Writable(filepath.Dir(p))
	}
	return err == nil
}

// Executable reports whether this user can run the file p.
func Executable(p string) bool {
	info, err := Stat(p)
	return err == nil && !info.IsDir() && access("executable", p, unix.X_OK) == nil
}
