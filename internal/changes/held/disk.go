//go:build linux || darwin

package held

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// This process has the user's rights, and works in folders that commands can
// rearrange at any moment. So it follows no link, in any part of a path.

// File is a regular file, or a link with its target as the data. Nil is no file.
type File struct {
	Mode fs.FileMode
	Data []byte
}

func (f *File) isLink() bool { return f != nil && f.Mode&fs.ModeSymlink != 0 }

func (f *File) isExecutable() bool { return f != nil && f.Mode&0o100 != 0 }

// digest is equal for files that mean the same to git.
func (f *File) digest() string {
	if f == nil {
		return "none"
	}
	return digest(strconv.FormatBool(f.isLink()), strconv.FormatBool(f.isExecutable() || f.isLink()), string(f.Data))
}

// inFolder calls do with the open folder of a path, and the path's last name. With
// create, it makes the folders that are missing.
func inFolder(file string, create bool, do func(dir int, name string) error) error {
	const flags = searchOnly | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	dir, err := unix.Open("/", flags, 0)
	parent, last := path.Split(file)
	for name := range strings.FieldsFuncSeq(parent, func(c rune) bool { return c == '/' }) {
		if err != nil {
			break
		}
		above := dir
		if dir, err = unix.Openat(above, name, flags, 0); create && errors.Is(err, unix.ENOENT) {
			_ = unix.Mkdirat(above, name, 0o777) // the open says whether it is there
			dir, err = unix.Openat(above, name, flags, 0)
		}
		unix.Close(above)
	}
	if err == nil {
		defer unix.Close(dir)
		err = do(dir, last)
	}
	if err != nil {
		return &fs.PathError{Op: "use", Path: file, Err: err}
	}
	return nil
}

func statAt(file string) (st unix.Stat_t, err error) {
	err = inFolder(file, false, func(dir int, name string) error { return unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return st, err
}

func openAt(file string, flags int, mode uint32) (f *os.File, err error) {
	err = inFolder(file, false, func(dir int, name string) error {
		fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
		if err == nil {
			f = os.NewFile(uintptr(fd), file)
		}
		return err
	})
	return f, err
}

// readAt returns nil for a file that does not exist, and EISDIR for a folder.
func readAt(file string) (*File, error) {
	f, err := openAt(file, unix.O_RDONLY, 0)
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil, nil
	case errors.Is(err, unix.ELOOP):
		return readLink(file)
	case err != nil:
		return nil, err
	}
	defer f.Close()
	return readOpen(f)
}

func readOpen(f *os.File) (*File, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	} else if info.IsDir() {
		return nil, &fs.PathError{Op: "read", Path: f.Name(), Err: unix.EISDIR}
	}
	data, err := hostgit.ReadAll(f, maxFile)
	return &File{Mode: info.Mode().Perm(), Data: data}, err
}

func readLink(file string) (*File, error) {
	target := make([]byte, unix.PathMax)
	err := inFolder(file, false, func(dir int, name string) error {
		n, err := unix.Readlinkat(dir, name, target)
		target = target[:max(n, 0)]
		return err
	})
	return &File{Mode: fs.ModeSymlink | fs.ModePerm, Data: target}, err
}

// isEmptyAt also holds for a folder that cannot be listed.
func isEmptyAt(dir string) bool {
	f, err := openAt(dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return true
	}
	defer f.Close()
	names, _ := f.Readdirnames(1) // an empty folder gives an error too
	return len(names) == 0
}

func removeAt(file string, flags int) error {
	return inFolder(file, false, func(dir int, name string) error { return unix.Unlinkat(dir, name, flags) })
}

// install gives f the name in one step, so that a crash leaves the old file or the new.
func install(file string, f *File) error {
	return inFolder(file, true, func(dir int, name string) error {
		temp := policy.InstallPrefix + digest(name)[:12]
		_ = unix.Unlinkat(dir, temp, 0) // from a crash
		err := writeNew(dir, temp, f)
		if err == nil {
			err = unix.Renameat(dir, temp, dir, name)
		}
		if err != nil {
			_ = unix.Unlinkat(dir, temp, 0)
		}
		return err
	})
}

func writeNew(dir int, name string, f *File) error {
	if f.isLink() {
		return unix.Symlinkat(string(f.Data), dir, name)
	}
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	out := os.NewFile(uintptr(fd), name)
	_, err = out.Write(f.Data)
	_ = out.Chmod(f.Mode.Perm()) // some disks have no modes
	return errors.Join(err, out.Sync(), out.Close())
}
