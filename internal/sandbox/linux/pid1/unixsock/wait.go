//go:build linux

package unixsock

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// waiter blocks as a send on the caller's socket would.
type waiter struct {
	socket   int
	blocks   bool
	deadline time.Time // zero without SO_SNDTIMEO
}

func newWaiter(socket, sendFlags int) (waiter, error) {
	flags, flagsErr := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	timeout, err := unix.GetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO)
	if err = errors.Join(err, flagsErr); err != nil {
		return waiter{}, err
	}
	w := waiter{socket: socket, blocks: flags&unix.O_NONBLOCK == 0 && sendFlags&unix.MSG_DONTWAIT == 0}
	if timeout.Nano() > 0 {
		w.deadline = time.Now().Add(time.Duration(timeout.Nano()))
	}
	return w, nil
}

// wait returns nil when another try is due.
func (w waiter) wait(c *notify.Call) error {
	if !w.blocks || !w.deadline.IsZero() && time.Now().After(w.deadline) {
		return unix.EAGAIN
	}
	start := time.Now()
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(w.socket), Events: unix.POLLOUT}}, int(lookEvery/time.Millisecond)) // the next try tells
	// An unconnected datagram socket polls as ready although its receiver is full.
	const leastPause = 200 * time.Microsecond
	time.Sleep(leastPause - time.Since(start))
	return c.Interrupted()
}
