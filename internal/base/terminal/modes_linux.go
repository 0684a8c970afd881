package terminal

import (
	"errors"

	"golang.org/x/sys/unix"
)

const (
	getModes    = unix.TCGETS
	setModes    = unix.TCSETS
	disabledKey = 0
)

// resetQueues drops the waiting input and restarts suspended output.
func resetQueues(fd int) error {
	return errors.Join(unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIFLUSH), unix.IoctlSetInt(fd, unix.TCXONC, unix.TCOON))
}
