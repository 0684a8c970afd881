//go:build linux || darwin

package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// lock opens and locks a label, which it makes if need be.
func lock(path string, how int) (label *os.File, size int64, err error) {
	for {
		fd, err := unix.Open(path, unix.O_RDWR|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return nil, 0, &fs.PathError{Op: "open", Path: path, Err: err}
		}
		var st unix.Stat_t
		if err = unix.Flock(fd, how); err == nil || how == unix.LOCK_SH && unlockable(err) {
			err = unix.Fstat(fd, &st)
		}
		if err == nil && st.Nlink > 0 {
			return os.NewFile(uintptr(fd), path), st.Size, nil
		}
		unix.Close(fd)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return nil, 0, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
		// A Clear has just removed this label.
	}
}

// unlockable recognises a file system without locks. A run may go ahead there,
// since Clear cannot.
func unlockable(err error) bool {
	return errors.Is(err, unix.ENOLCK) || errors.Is(err, errors.ErrUnsupported)
}

func lockShared(path, content string) (*os.File, error) {
	label, size, err := lock(path, unix.LOCK_SH)
	if err != nil {
		return nil, fmt.Errorf("%w; TMPDIR and XDG_CACHE_HOME choose where private folders go", err)
	}
	if size != int64(len(content)) {
		_, _ = label.WriteAt([]byte(content), 0) // only listings need it, and a full disk must not stop a run
	}
	return label, nil
}

func unlock(label *os.File) {
	// A child between fork and exec shares the lock, so closing is not enough.
	_ = unix.Flock(int(label.Fd()), unix.LOCK_UN)
	label.Close()
}

func moveAside(dir string) error {
	label, _, err := lock(dir+labelSuffix, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errInUse
	} else if err != nil {
		return err
	}
	defer unlock(label)
	err = os.Rename(dir, dir+trashSuffix+strconv.FormatUint(rand.Uint64(), 36))
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EXDEV) {
		err = removeTree(dir) // no room for the new name, or a lower layer of an overlay
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Remove(label.Name())
}
