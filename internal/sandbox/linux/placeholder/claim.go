//go:build linux

package placeholder

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Unused reports whether path is a placeholder that nothing has been put in.
func Unused(path string) bool {
	f, _, err := openUnused(path)
	if err == nil {
		f.Close()
	}
	return err == nil
}

// Claim turns an unused placeholder into the file or folder that a command wants to
// make there, which then stays. If anything else has the name it returns EEXIST, and
// if nothing has, EBUSY.
func Claim(path string, mode uint32) error {
	f, st, err := openUnused(path)
	if errors.Is(err, unix.ENOENT) {
		return unix.EBUSY
	} else if err != nil {
		return unix.EEXIST
	}
	defer f.Close()
	if st.Mode&unix.S_IFMT != mode&unix.S_IFMT {
		return unix.EEXIST
	}
	return unix.Fchmod(int(f.Fd()), mode&0o777|st.Mode&unix.S_ISGID)
}

func openUnused(path string) (f *os.File, st unix.Stat_t, err error) {
	if err = unix.Lstat(path, &st); err != nil {
		return nil, st, err
	} else if !marked(&st) {
		return nil, st, unix.EEXIST
	}
	fd, err := openNoLinks(path, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil, st, err
	}
	f = os.NewFile(uintptr(fd), path)
	empty := st.Size == 0
	if st.Mode&unix.S_IFMT == unix.S_IFDIR {
		_, err := f.Readdirnames(1)
		empty = errors.Is(err, io.EOF)
	}
	if !empty {
		f.Close()
		return nil, st, unix.EEXIST
	}
	return f, st, nil
}
