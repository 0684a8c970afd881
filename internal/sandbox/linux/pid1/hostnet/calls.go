//go:build linux

package hostnet

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

func readAddress(c *notify.Call) ([]byte, error) {
	const longest = 128 // struct sockaddr_storage
	if c.Int(2) < 2 || c.Int(2) > longest {
		return nil, unix.EINVAL
	}
	raw := make([]byte, c.Int(2))
	return raw, c.Read(c.Args[1], raw)
}

func (b *broker) connect(c *notify.Call) notify.Reply {
	raw, err := readAddress(c)
	if err != nil {
		return notify.Fail(err)
	}
	s, err := b.sockets.take(c)
	if err != nil {
		return notify.Fail(err)
	}
	return notify.Later(func(c *notify.Call) notify.Reply {
		err := c.Interrupted()
		if err == nil && s.family == unix.AF_UNIX {
			err = b.local.Connect(c, s.fd, raw)
		} else if err == nil {
			err = b.connectTCP(c, s, raw)
		}
		if err != nil && !errors.Is(err, unix.EINPROGRESS) {
			b.sockets.keep(s)
		} else {
			unix.Close(s.fd)
		}
		return notify.Fail(err)
	})
}

// connectTCP waits a moment for the outcome even if the socket does not block,
// because the caller could not ask again. On loopback that takes no time, unless
// the listener's queue is full.
func (b *broker) connectTCP(c *notify.Call, s socket, raw []byte) error {
	const moment = 10 // ms
	to, err := parseInternet(raw, s.family)
	if err == nil {
		err = b.mayReach(c.TID, to)
	}
	if err != nil {
		return err
	}
	flags, err := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0)
	if err != nil {
		return err
	}
	blocks := flags&unix.O_NONBLOCK == 0
	if blocks {
		if err := unix.SetNonblock(s.fd, true); err != nil {
			return err
		}
		defer func() { _ = unix.SetNonblock(s.fd, false) }()
	}
	for {
		err := unix.Connect(s.fd, sockaddr(to, s.family))
		if !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY) {
			return err
		}
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLOUT}}, moment); n != 0 {
			continue
		}
		if !blocks {
			return unix.EINPROGRESS
		}
		if err := c.Interrupted(); err != nil {
			// The attempt is called off, so that the next call finds the socket fresh.
			_ = unix.Shutdown(s.fd, unix.SHUT_RDWR)
			return err
		}
	}
}

// bind puts a TCP socket on loopback, also where it asks for every address. A
// bind that is let continue may be swapped for another, but a socket that is
// merely bound takes nothing in, and listen looks at where it ended up.
func (b *broker) bind(c *notify.Call) notify.Reply {
	raw, err := readAddress(c)
	if err != nil {
		return notify.Fail(err)
	}
	b.sockets.release(time.Second)
	s, err := b.sockets.take(c)
	if err != nil {
		return notify.Continue()
	}
	defer b.sockets.keep(s)
	if s.family == unix.AF_UNIX {
		return notify.Continue()
	}
	at, err := parseInternet(raw, s.family)
	if err != nil {
		return notify.Fail(err)
	}
	if !at.Addr().IsLoopback() {
		b.Deny(c.TID, report.Denial{
			Kind: report.KindListen, Cause: report.CauseUnsupported, Target: at.String(), Source: policy.ScopeBuiltIn.String(),
			Rule: "only loopback can be listened on", Remedy: report.Advise("listen on 127.0.0.1"),
		})
		return notify.Fail(unix.EADDRNOTAVAIL)
	}
	// A server on [::] expects IPv4 clients too, and most of those call 127.0.0.1.
	if s.family == unix.AF_INET6 && binary.NativeEndian.Uint64(raw[8:])|binary.NativeEndian.Uint64(raw[16:]) == 0 {
		if only, err := unix.GetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY); err == nil && only == 0 {
			at = netip.AddrPortFrom(loopback4(), at.Port())
		}
	}
	return notify.Fail(unix.Bind(s.fd, sockaddr(at, s.family)))
}

func (b *broker) listen(c *notify.Call) notify.Reply {
	s, err := b.sockets.take(c)
	if errors.Is(err, unix.EISCONN) && b.sockets.isListening(s.inode) {
		return notify.Return(0)
	} else if errors.Is(err, unix.EISCONN) {
		return notify.Fail(unix.EINVAL)
	} else if err != nil {
		return notify.Fail(err)
	}
	if s.family != unix.AF_UNIX && !boundToLoopback(s.fd) {
		// The kernel would pick a port on every address.
		err = unix.Bind(s.fd, sockaddr(netip.AddrPortFrom(loopback4(), 0), s.family))
	}
	if err == nil {
		b.sockets.setListening(s.inode)
		err = unix.Listen(s.fd, c.Int(1))
	}
	if err != nil {
		b.sockets.keep(s)
	} else {
		unix.Close(s.fd)
	}
	return notify.Fail(err)
}
