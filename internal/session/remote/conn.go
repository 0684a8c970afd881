//go:build linux || darwin

// Package remote lets one process of deadbolt run a command for another, over a
// Unix socket. Package call is the other side.
package remote

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/wire"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/call"
)

const maxFiles = 253 // the kernel's limit for one message

// Conn carries messages and descriptors. Any goroutine may send; one receives.
type Conn[Out, In any] struct {
	*net.UnixConn
	sending sync.Mutex
}

// Send writes a message, with copies of the files.
func (c *Conn[Out, In]) Send(message Out, files ...*os.File) error {
	if len(files) > maxFiles {
		return fmt.Errorf("%d descriptors to pass; the limit is %d", len(files), maxFiles)
	}
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, f := range files {
			// File.Fd would make the file block, for all who share it.
			raw, err := f.SyscallConn()
			if err == nil {
				err = raw.Control(func(fd uintptr) { fds[i] = int(fd) })
			}
			if err != nil {
				return err
			}
		}
		rights = syscall.UnixRights(fds...)
	}
	defer runtime.KeepAlive(files)
	b := wire.Marshal(message)
	c.sending.Lock()
	defer c.sending.Unlock()
	n, _, err := c.WriteMsgUnix(b, rights, nil)
	if err == nil && n < len(b) {
		_, err = c.Write(b[n:])
	}
	return err
}

// Receive returns the next message and its files, which the caller closes. The
// error is io.EOF once the other end has gone.
func (c *Conn[Out, In]) Receive() (In, []*os.File, error) {
	return receive(c.UnixConn, func(fill call.Fill) (In, error) { return wire.Read[In](fill) })
}

func receive[M any](c *net.UnixConn, read func(call.Fill) (M, error)) (message M, files []*os.File, err error) {
	control := make([]byte, syscall.CmsgSpace(4*maxFiles))
	message, err = read(func(b []byte) error {
		for len(b) > 0 {
			n, controlSize, flags, _, err := c.ReadMsgUnix(b, control)
			if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF) {
				return io.EOF
			} else if err != nil {
				return err
			}
			files = append(files, filesIn(control[:controlSize])...)
			if flags&syscall.MSG_CTRUNC != 0 {
				return os.NewSyscallError("receive descriptors", syscall.EMFILE)
			}
			b = b[n:]
		}
		return nil
	})
	if err != nil {
		CloseAll(files)
		files = nil
	}
	return message, files, err
}

// filesIn ignores errors: the kernel wrote control, and the count is checked later.
func filesIn(control []byte) (files []*os.File) {
	messages, _ := syscall.ParseSocketControlMessage(control)
	for i := range messages {
		fds, _ := syscall.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "descriptor"))
		}
	}
	return files
}

// CloseAll closes the files that are not nil.
func CloseAll(files []*os.File) {
	for _, f := range files {
		if f != nil {
			f.Close()
		}
	}
}

// Pack returns the open files of a table of descriptors, and their numbers.
func Pack(table []*os.File) (open []*os.File, numbers []int) {
	for number, f := range table {
		if f != nil {
			open, numbers = append(open, f), append(numbers, number)
		}
	}
	return open, numbers
}

// Unpack is the reverse of Pack.
func Unpack(open []*os.File, numbers []int) ([]*os.File, error) {
	const highest = 1023
	if len(open) != len(numbers) {
		return nil, wire.ErrMalformed
	}
	if slices.ContainsFunc(numbers, func(number int) bool { return number < 0 || number > highest }) {
		return nil, wire.ErrMalformed
	}
	table := make([]*os.File, slices.Max(append([]int{syscall.Stderr}, numbers...))+1)
	for i, number := range numbers {
		table[number] = open[i]
	}
	return table, nil
}

// Listen makes a socket at path. The caller removes it.
func Listen(path string) (l *net.UnixListener, err error) {
	err = call.WithAddress(path, func(name string) (err error) {
		if l, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: name}); err == nil {
			l.SetUnlinkOnClose(false)
		}
		return err
	})
	return l, err
}

// Dial connects to the socket at path.
func Dial(path string) (c *net.UnixConn, err error) {
	err = call.WithAddress(path, func(name string) (err error) {
		c, err = net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: name})
		return err
	})
	return c, err
}
