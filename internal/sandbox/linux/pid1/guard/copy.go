//go:build linux

package guard

import (
	"errors"
	"fmt"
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

// errLeased asks for the call to be served again in a moment, when the guard that
// has a draft under that name has given up its lease.
var errLeased = fmt.Errorf("%w: the file is being written", unix.EBUSY)

func load(e entry) (snapshot, error) {
	const flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := openEntry(e, flags, 0)
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = errLeased
	}
	if err != nil {
		return snapshot{}, err
	}
	file := os.NewFile(uintptr(fd), e.path)
	defer file.Close()
	return read(file)
}

func read(file *os.File) (s snapshot, err error) {
	if err := unix.Fstat(int(file.Fd()), &s.stat); err != nil {
		return s, err
	}
	switch s.stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		s.data, err = io.ReadAll(io.NewSectionReader(file, 0, gitrules.MaxConfig+1))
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
	fd, err := s.installOpen(e, flags)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// installOpen also returns the new file, open for reading and writing.
func (s snapshot) installOpen(e entry, flags uint) (int, error) {
	if len(s.data) > gitrules.MaxConfig {
		return -1, unix.EFBIG
	}
	temp, fd, err := scratch(e, unix.O_RDWR)
	if err != nil {
		return -1, err
	}
	if err = s.fill(fd); err == nil {
		err = unix.Renameat2(temp.dir, temp.name, e.dir, e.name, flags)
	}
	if err != nil {
		_ = unix.Unlinkat(temp.dir, temp.name, 0)
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// fill writes through a copy of fd, since a network disk reports errors on close.
func (s snapshot) fill(fd int) error {
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(copied), "")
	_, err = file.Write(s.data)
	err = errors.Join(err, file.Close())
	// Some disks have no modes or times to set.
	_ = unix.Fchmod(fd, s.stat.Mode&0o777)
	_ = unix.UtimesNano(ownFD(fd), []unix.Timespec{s.stat.Atim, s.stat.Mtim})
	return err
}
