package changes

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
)

const searchFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC

// mayBeWritten reports whether a process may still have the file open for writing,
// or mapped. The kernel grants a read lease only if none has.
func mayBeWritten(n pack.Name) bool {
	fd, err := unix.Openat(n.Dir, n.Base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return !errors.Is(err, unix.ENOENT)
	}
	defer unix.Close(fd)
	// An open in this instant sends a signal. Go ignores a stray SIGURG, which it uses itself.
	if _, err = unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGURG)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
		// A child between fork and exec would keep the lease beyond the close.
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return err != nil
}

func makeFIFO(n pack.Name) error { return unix.Mkfifoat(n.Dir, n.Base, 0o600) }

// renameToFree never replaces a file, where the disk can promise that.
func renameToFree(from, to pack.Name) error {
	err := unix.Renameat2(from.Dir, from.Base, to.Dir, to.Base, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) {
		return unix.Renameat(from.Dir, from.Base, to.Dir, to.Base)
	}
	return err
}
