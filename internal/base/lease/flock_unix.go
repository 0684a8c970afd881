//go:build unix && !aix && !solaris

package lease

import (
	"errors"
	"os"
	"syscall"
)

// noWait keeps the opening of a FIFO from blocking.
const noWait = syscall.O_NONBLOCK

func lock(f *os.File, mode Mode) error {
	how := [...]int{
		Shared: syscall.LOCK_SH, TryShared: syscall.LOCK_SH | syscall.LOCK_NB,
		Sole: syscall.LOCK_EX, TrySole: syscall.LOCK_EX | syscall.LOCK_NB,
	}[mode]
	for {
		switch err := syscall.Flock(int(f.Fd()), how); {
		case errors.Is(err, syscall.EINTR):
		case errors.Is(err, syscall.EWOULDBLOCK):
			return ErrHeld
		case errors.Is(err, syscall.ENOLCK): // as on NFS without its lock daemon
			return errors.ErrUnsupported
		default:
			return err
		}
	}
}

func unlock(f *os.File) { _ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) } // closing follows
