//go:build unix

package main

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// openControl takes over an inherited descriptor, which the command then does
// not get even if it names it.
func openControl(fd int) (*os.File, error) {
	if fd < 3 {
		return nil, errors.New("it must be 3 or above")
	}
	// Those that this process opened itself are all close-on-exec.
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
		return nil, errors.New("it is not open")
	}
	unix.CloseOnExec(fd)
	file := os.NewFile(uintptr(fd), "the descriptor")
	mode, modeErr := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if info, err := file.Stat(); err != nil || modeErr != nil || info.IsDir() || mode&unix.O_ACCMODE == unix.O_WRONLY {
		return nil, errors.New("it cannot be read")
	}
	return file, nil
}
