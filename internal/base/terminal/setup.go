//go:build darwin || linux

package terminal

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// SetUp gives a new pseudo-terminal its size and modes.
func SetUp(fd int, t engine.Terminal) error {
	modes, err := unix.IoctlGetTermios(fd, getModes)
	if err != nil {
		return err
	}
	if modes.Iflag |= unix.IUTF8; t.Cooked {
		modes.Lflag, modes.Oflag = modes.Lflag&^unix.ECHO, modes.Oflag&^unix.OPOST
	}
	return errors.Join(unix.IoctlSetTermios(fd, setModes, modes),
		unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: t.Rows, Col: t.Columns}))
}
