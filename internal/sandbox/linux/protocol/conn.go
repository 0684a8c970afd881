//go:build linux

package protocol

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/wire"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

const maxDescriptors = 253 // the kernel's limit for one message

// Conn is one end of the socket pair. Any goroutine may send; one receives.
type Conn[Out, In Order | Event] struct {
	sending sync.Mutex
	fd      int // -1 once closed
}

// Supervisor is the end that gives orders.
type Supervisor = Conn[Order, Event]

// Init is the end that reports events.
type Init = Conn[Event, Order]

// Connect returns the supervisor's end, which is the descriptor fd.
func Connect(fd int) *Supervisor { return &Supervisor{fd: fd} }

// Inherited returns init's end.
func Inherited() *Init { return &Init{fd: spawn.ControlFD} }

// Send writes a message, with copies of the descriptors.
func (c *Conn[Out, In]) Send(message Out, fds ...int) error {
	if len(fds) > maxDescriptors {
		return fmt.Errorf("%d descriptors to pass; the limit is %d", len(fds), maxDescriptors)
	}
	b := wire.Marshal(message)
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	for len(b) > 0 {
		n, err := unix.SendmsgN(c.fd, b, rights, nil, unix.MSG_NOSIGNAL)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return os.NewSyscallError("sendmsg", err)
		}
		b, rights = b[n:], nil
	}
	return nil
}

// Receive returns the next message and its descriptors, which the caller
// closes. The error is io.EOF once the other end has gone.
func (c *Conn[Out, In]) Receive() (message In, fds []int, err error) {
	message, err = wire.Read[In](func(b []byte) error { return c.fill(b, &fds) })
	return message, fds, err
}

func (c *Conn[Out, In]) fill(b []byte, fds *[]int) error {
	control := make([]byte, unix.CmsgSpace(4*maxDescriptors))
	for len(b) > 0 {
		n, controlSize, flags, _, err := unix.Recvmsg(c.fd, b, control, unix.MSG_CMSG_CLOEXEC)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case errors.Is(err, unix.ECONNRESET), err == nil && n == 0:
			return io.EOF
		case err != nil:
			return os.NewSyscallError("recvmsg", err)
		}
		if err := collect(control[:controlSize], fds); err != nil {
			return err
		}
		if flags&unix.MSG_CTRUNC != 0 {
			return os.NewSyscallError("receive descriptors", unix.EMFILE)
		}
		b = b[n:]
	}
	return nil
}

func collect(control []byte, fds *[]int) error {
	messages, err := unix.ParseSocketControlMessage(control)
	for i := 0; i < len(messages) && err == nil; i++ {
		var rights []int
		rights, err = unix.ParseUnixRights(&messages[i])
		*fds = append(*fds, rights...)
	}
	return err
}

// Close is called by the goroutine that receives. Later sends fail.
func (c *Conn[Out, In]) Close() {
	_ = unix.Shutdown(c.fd, unix.SHUT_RDWR) // wakes a blocked sender
	c.sending.Lock()
	defer c.sending.Unlock()
	unix.Close(c.fd)
	c.fd = -1
}

// Hangup makes both ends see the end of the messages. Any goroutine may call it.
func (c *Conn[Out, In]) Hangup() {
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = unix.Shutdown(c.fd, unix.SHUT_RDWR) // fails once it is closed
}
