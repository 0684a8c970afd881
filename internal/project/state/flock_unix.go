//go:build unix && !aix && !solaris

package state

import (
	"errors"
	"os"
	"syscall"
)

// flock waits for an exclusive lock, which the kernel drops if the holder dies.
func flock(f *os.File) error {
	for {
		if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
