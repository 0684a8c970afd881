package changes

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
)

const searchFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC

// mayBeWritten is always true, since macOS has no way to tell.
func mayBeWritten(pack.Name) bool { return true }

// makeFIFO fails: mkfifo would follow links on the way, and older systems have no mkfifoat.
func makeFIFO(pack.Name) error { return errors.ErrUnsupported }

// renameToFree never replaces a file, where the disk can promise that.
func renameToFree(from, to pack.Name) error {
	err := unix.RenameatxNp(from.Dir, from.Base, to.Dir, to.Base, unix.RENAME_EXCL)
	if errors.Is(err, unix.ENOTSUP) {
		return unix.Renameat(from.Dir, from.Base, to.Dir, to.Base)
	}
	return err
}
