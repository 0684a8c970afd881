package proxy

import (
	"cmp"
	"errors"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// The kernel shrinks all of a user's new pipes once they hold 64 MiB between
// them. Package net keeps a large pipe for each direction of each connection,
// idle or not, which would get there with 32 connections.
const (
	maxPipes = 8
	pipeSize = 1 << 20
)

type pipe struct{ r, w int }

// pipes lends the pipes through which sockets are spliced.
type pipes struct {
	mu     sync.Mutex
	idle   []pipe
	lent   int
	closed bool
}

// splice waits for input and passes on one pipeful of it inside the kernel. It
// returns errors.ErrUnsupported, having moved nothing, if no pipe is to be had.
func (ps *pipes) splice(to, from syscall.RawConn, limit int64) (int, error) {
	var through pipe
	var n int
	var readErr error
	held := false
	err := from.Read(func(fd uintptr) bool {
		if through, held = ps.borrow(); !held {
			readErr = errors.ErrUnsupported
			return true
		}
		if n, readErr = spliceCall(int(fd), through.w, int(min(pipeSize, limit))); n <= 0 {
			ps.giveBack(through, true)
			held = false
		}
		return !errors.Is(readErr, unix.EAGAIN)
	})
	if !held {
		return 0, cmp.Or(err, readErr)
	}
	left := n
	var writeErr error
	err = to.Write(func(fd uintptr) bool {
		for left > 0 {
			var written int
			if written, writeErr = spliceCall(through.r, int(fd), left); writeErr != nil {
				return !errors.Is(writeErr, unix.EAGAIN)
			}
			left -= written
		}
		return true
	})
	ps.giveBack(through, left == 0)
	if left > 0 {
		return 0, writeError{cmp.Or(err, writeErr)}
	}
	return n, nil
}

// tuneForBulk spares the client's processor, which is the busiest in a download.
// On loopback the kernel sends what is queued as part of the client's own read, so
// nothing is queued that cannot be sent. And BBR, where it is the default, paces packets by a timer.
func tuneForBulk(client syscall.RawConn) {
	_ = client.Control(func(fd uintptr) { // without either it is only slower
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 1)
		_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	})
}

func spliceCall(from, to, n int) (int, error) {
	return uninterrupted(func() (int, error) {
		moved, err := unix.Splice(from, nil, to, nil, n, unix.SPLICE_F_NONBLOCK)
		return int(moved), err
	})
}

func (ps *pipes) borrow() (pipe, bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if last := len(ps.idle) - 1; last >= 0 {
		p := ps.idle[last]
		ps.idle, ps.lent = ps.idle[:last], ps.lent+1
		return p, true
	}
	var fds [2]int
	if ps.lent == maxPipes || unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return pipe{}, false
	}
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize) // a smaller pipe is only slower
	ps.lent++
	return pipe{fds[0], fds[1]}, true
}

// giveBack keeps only an empty pipe: what is left in one belongs to its last connection.
func (ps *pipes) giveBack(p pipe, empty bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.lent--
	if empty && !ps.closed {
		ps.idle = append(ps.idle, p)
	} else {
		p.close()
	}
}

func (ps *pipes) close() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.idle {
		p.close()
	}
	ps.idle, ps.closed = nil, true
}

func (p pipe) close() {
	_ = unix.Close(p.r)
	_ = unix.Close(p.w)
}
