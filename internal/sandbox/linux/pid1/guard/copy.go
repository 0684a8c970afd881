//go:build linux

package guard

import (
	"io"
	"math/rand/v2"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// snapshot is a small file at one moment. What is checked is the snapshot, and
// what is installed is a new file made from it: the command may still have the
// original open, or under another name.
type snapshot struct {
	data []byte // one byte more than any check accepts, at most
	stat unix.Stat_t
}

func load(e entry) (snapshot, error) {
	const flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	var s snapshot
	fd, err := openEntry(e, flags, 0)
	if err != nil {
		return s, err
	}
	file := os.NewFile(uintptr(fd), e.path)
	defer file.Close()
	if err := unix.Fstat(fd, &s.stat); err != nil {
		return s, err
	}
	switch s.stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		s.data, err = io.ReadAll(io.LimitReader(file, gitrules.MaxConfig+1))
		return s, err
	case unix.S_IFDIR:
		return s, unix.EISDIR
	}
	return s, unix.EACCES
}

// openEntry never follows a link that has taken e's name.
func openEntry(e entry, flags int, mode uint32) (int, error) {
	if e.name == "" {
		return unix.Open(ownFD(e.dir), flags, mode)
	}
	return unix.Openat(e.dir, e.name, flags|unix.O_NOFOLLOW, mode)
}

// scratch makes an empty file beside e. The tree must be held alone for as long
// as the file has its name.
func scratch(e entry, flags int) (entry, int, error) {
	temp := e.sibling(".deadbolt-" + strconv.FormatUint(rand.Uint64(), 36))
	fd, err := openEntry(temp, flags|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	return temp, fd, err
}

// install puts the snapshot at e in one step, with the flags of renameat2.
func (s snapshot) install(e entry, flags uint) error {
	temp, fd, err := scratch(e, unix.O_WRONLY)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), temp.path)
	_, err = file.Write(s.data)
	// Some disks have no modes or times to set.
	_ = unix.Fchmod(fd, s.stat.Mode&0o777)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	_ = unix.UtimesNanoAt(temp.dir, temp.name, []unix.Timespec{s.stat.Atim, s.stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		err = unix.Renameat2(temp.dir, temp.name, e.dir, e.name, flags)
	}
	if err != nil {
		_ = unix.Unlinkat(temp.dir, temp.name, 0)
	}
	return err
}
