package terminal

import (
	"errors"

	"golang.org/x/sys/unix"
)

const (
	getModes    = unix.TIOCGETA
	setModes    = unix.TIOCSETA
	disabledKey = 0xff
)

// resetQueues drops the waiting input and restarts suspended output.
func resetQueues(fd int) error {
	const input = 1 // FREAD
	return errors.Join(unix.IoctlSetPointerInt(fd, unix.TIOCFLUSH, input), unix.IoctlSetInt(fd, unix.TIOCSTART, 0))
}
