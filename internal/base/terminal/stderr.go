//go:build linux || darwin

package terminal

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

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

// interrupted is closed once this process has been told to end. Like the signal
// and stderr themselves, it belongs to the whole process.
var (
	interrupted     = make(chan struct{})
	noteInterrupt   = sync.OnceFunc(func() { close(interrupted) })
	stderrAbandoned atomic.Bool
)

// Write gives up on a reader that has stalled once a signal has come. The signal
// went to the command, so nothing else would end the wait.
func (stderr) Write(p []byte) (int, error) {
	const patience = time.Second
	if stderrAbandoned.Load() {
		return 0, os.ErrDeadlineExceeded
	}
	text, done := bytes.Clone(p), make(chan error, 1)
	go func() {
		err := writeStderr(text)
		stderrAbandoned.Store(false)
		done <- err
	}()
	var err error
	select {
	case err = <-done:
	case <-interrupted:
		select {
		case err = <-done:
		case <-time.After(patience):
			stderrAbandoned.Store(true)
			err = os.ErrDeadlineExceeded
		}
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func writeStderr(p []byte) error {
	for written := 0; written < len(p); {
		n, err := unix.Write(unix.Stderr, p[written:])
		if errors.Is(err, unix.EAGAIN) {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(unix.Stderr), Events: unix.POLLOUT}}, -1)
		}
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		written += max(n, 0)
	}
	return nil
}
