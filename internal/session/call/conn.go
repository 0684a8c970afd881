//go:build linux || darwin

package call

import (
	"errors"
	"os"
	"path"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
)

// Conn is a connected socket that blocks, which spares the process Go's poller.
type Conn struct{ fd int }

// Dial connects to a socket. Unless patience is zero, each step fails with
// os.ErrDeadlineExceeded after that time.
func Dial(socket string, patience time.Duration) (Conn, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return Conn{}, os.NewSyscallError("socket", err)
	}
	syscall.CloseOnExec(fd)
	if limit := syscall.NsecToTimeval(int64(patience)); patience > 0 {
		err = errors.Join(syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, &limit), syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &limit))
	}
	if err == nil {
		err = WithAddress(socket, func(name string) error {
			return blocking(func() error { return syscall.Connect(fd, &syscall.SockaddrUnix{Name: name}) })
		})
	}
	if err != nil {
		syscall.Close(fd)
		return Conn{}, &os.PathError{Op: "connect to", Path: socket, Err: err}
	}
	return Conn{fd}, nil
}

// WithAddress names a socket through a descriptor of its folder, if its
// path does not fit in an address. Only Linux can do that.
func WithAddress(socket string, use func(name string) error) error {
	if len(socket) < len(syscall.RawSockaddrUnix{}.Path) || runtime.GOOS != "linux" {
		return use(socket)
	}
	dir, err := os.Open(path.Dir(socket))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use("/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + "/" + path.Base(socket))
}

// Close hangs up.
func (c Conn) Close() { syscall.Close(c.fd) }

// Write sends b, with copies of the descriptors.
func (c Conn) Write(b []byte, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	for len(b) > 0 {
		err := blocking(func() error {
			n, err := syscall.SendmsgN(c.fd, b, rights, nil, 0)
			if err == nil {
				b, rights = b[n:], nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Read fills b.
func (c Conn) Read(b []byte) error {
	for len(b) > 0 {
		err := blocking(func() error {
			n, err := syscall.Read(c.fd, b)
			if b = b[max(n, 0):]; n == 0 {
				return ErrLost
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// blocking makes a call that may wait, and names the ways in which that ends badly.
func blocking(call func() error) error {
	err := posix.Restarting(call)
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return os.ErrDeadlineExceeded
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return ErrLost
	}
	return err
}
