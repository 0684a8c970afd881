//go:build linux || darwin

package call

import (
	"errors"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Conn is a connected socket that blocks, which spares the process Go's poller.
type Conn struct{ fd int }

// Dial connects to the socket at path. Unless patience is zero, each step fails with
// os.ErrDeadlineExceeded after that time.
func Dial(path string, patience time.Duration) (Conn, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return Conn{}, os.NewSyscallError("socket", err)
	}
	unix.CloseOnExec(fd)
	if limit := unix.NsecToTimeval(int64(patience)); patience > 0 {
		err = errors.Join(unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &limit), unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &limit))
	}
	if err == nil {
		err = WithAddress(path, func(name string) error {
			return blocking(func() error { return unix.Connect(fd, &unix.SockaddrUnix{Name: name}) })
		})
	}
	if err != nil {
		unix.Close(fd)
		return Conn{}, &os.PathError{Op: "connect to", Path: path, Err: err}
	}
	return Conn{fd}, nil
}

// WithAddress names the socket at path through a descriptor of its folder, if the
// path does not fit in an address. Only Linux can do that.
func WithAddress(path string, use func(name string) error) error {
	if len(path) < len(syscall.RawSockaddrUnix{}.Path) || runtime.GOOS != "linux" {
		return use(path)
	}
	slash := strings.LastIndexByte(path, '/')
	dir, err := os.Open(path[:slash+1])
	if err != nil {
		return err
	}
	defer dir.Close()
	return use("/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + path[slash:])
}

// Close hangs up.
func (c Conn) Close() { unix.Close(c.fd) }

func (c Conn) write(b []byte, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	for len(b) > 0 {
		err := blocking(func() error {
			n, err := unix.SendmsgN(c.fd, b, rights, nil, 0)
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

// read fills b.
func (c Conn) read(b []byte) error {
	for len(b) > 0 {
		err := blocking(func() error {
			n, err := unix.Read(c.fd, b)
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
	for {
		switch err := call(); {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN):
			return os.ErrDeadlineExceeded
		case errors.Is(err, unix.ECONNRESET), errors.Is(err, unix.EPIPE):
			return ErrLost
		default:
			return err
		}
	}
}
