package posix

import (
	"errors"
	"syscall"
)

// Restarting repeats a system call that a signal has interrupted. Some network disks
// let that happen in spite of SA_RESTART, and so does a socket with a time limit.
func Restarting(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
