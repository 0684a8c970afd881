//go:build linux || darwin

package terminal

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Survivable returns a writer to w that merely fails on a broken pipe. Package
// os ends the process if that is stderr, and the sandbox would end with it.
func Survivable(w io.Writer) io.Writer {
	if f, ok := w.(*os.File); ok && f == os.Stderr {
		return stderr{}
	}
	return w
}

type stderr struct{}

func (stderr) Write(p []byte) (written int, err error) {
	for written < len(p) {
		n, err := unix.Write(unix.Stderr, p[written:])
		if errors.Is(err, unix.EAGAIN) {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(unix.Stderr), Events: unix.POLLOUT}}, -1)
		}
		if err != nil && !errors.Is(err, unix.EINTR) {
			return written, err
		}
		written += max(n, 0)
	}
	return written, nil
}
