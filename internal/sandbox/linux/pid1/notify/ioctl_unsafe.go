//go:build linux

package notify

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification is struct seccomp_notif.
type notification struct {
	id   uint64
	pid  uint32
	_    uint32
	nr   int32
	_    uint32
	_    uint64
	args [6]uint64
}

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// newFD is struct seccomp_notif_addfd.
type newFD struct {
	id    uint64
	_     uint32
	fd    uint32
	_     uint32
	flags uint32
}

func (c *Call) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	for {
		result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.server.listener), request, uintptr(arg))
		switch errno {
		case 0:
			return int(result), nil
		case unix.EINTR:
		default:
			if callerLeft(errno) && c.attempt != nil {
				c.attempt.stale.Store(true)
			}
			return -1, errno
		}
	}
}

// callerLeft also knows ESRCH, which is for one that leaves while a file is being handed over.
func callerLeft(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) }

func (c *Call) receive() error {
	var n notification
	c.attempt = nil
	_, err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n))
	c.id, c.TID, c.Number, c.Args = n.id, int(n.pid), uintptr(n.nr), n.args
	return err
}

// send resumes the caller, and reports whether it was still waiting.
func (c *Call) send(reply Reply) bool {
	r := response{id: c.id, value: reply.value, errno: -int32(reply.errno)}
	if reply.kind == replyContinue {
		r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_, err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
	if err != nil && !errors.Is(err, unix.ENOENT) {
		c.server.fail(errors.Join(errors.New("answer a stopped call"), err))
	}
	return err == nil
}

func (c *Call) addFD(fd int, cloexec bool) (int, error) {
	add := newFD{id: c.id, fd: uint32(fd)}
	if cloexec {
		add.flags = unix.O_CLOEXEC
	}
	return c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
}

// Valid reports whether the caller still waits. Check it after the last look at
// the caller and before acting: a dead caller's thread ID may have been reused.
func (c *Call) Valid() bool {
	id := c.id
	_, err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return err == nil
}

func currentCPU() int {
	var cpu uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0) // fails only for a bad address
	return int(cpu)
}
