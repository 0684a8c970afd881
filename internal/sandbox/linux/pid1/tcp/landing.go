//go:build linux

package tcp

import (
	"errors"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"
)

// landing is the listener on which outgoing connections really arrive. Having
// one for all of them leaves every port free for the command's own servers, and
// needs no route or capability. The price is that getpeername shows loopback.
type landing struct {
	mu   sync.Mutex
	fd   int
	port uint16 // zero until it listens
}

// land connects the caller's socket and returns its far end, or -1. The error
// is the connect call's, so EINPROGRESS comes with a far end.
func (g *Gateway) land(socket int, to netip.Addr) (far int, outcome error) {
	pure6 := isPure6(to)
	l := &g.landings[0]
	if pure6 {
		l = &g.landings[1]
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.listen(pure6); err != nil {
		return -1, err
	}
	l.acceptFrom(0) // strays, such as a port scan's, would fill the backlog
	outcome = unix.Connect(socket, loopback(to.Is6(), pure6, l.port))
	if outcome != nil && !errors.Is(outcome, unix.EINPROGRESS) {
		return -1, outcome
	}
	near, err := localAddress(socket)
	if err != nil {
		return -1, err
	}
	for range 2 {
		if far = l.acceptFrom(near.Port()); far >= 0 {
			return far, outcome
		}
		readable(l.fd, landingWait)
	}
	return -1, unix.ETIMEDOUT
}

func (l *landing) listen(ipv6 bool) error {
	if l.port != 0 {
		return nil
	}
	fd, err := newSocket(ipv6)
	if err != nil {
		return err
	}
	var bound netip.AddrPort
	if err = unix.Bind(fd, loopback(ipv6, ipv6, 0)); err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err == nil {
		bound, err = localAddress(fd)
	}
	if err != nil {
		unix.Close(fd)
		return err
	}
	l.fd, l.port = fd, bound.Port()
	return nil
}

// acceptFrom returns the waiting connection from port, or -1. It drops others.
func (l *landing) acceptFrom(port uint16) int {
	for {
		fd, peer, err := unix.Accept4(l.fd, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if err != nil {
			return -1
		}
		if fromSockaddr(peer).Port() == port {
			return fd
		}
		unix.Close(fd)
	}
}

func newSocket(ipv6 bool) (int, error) {
	family := unix.AF_INET
	if ipv6 {
		family = unix.AF_INET6
	}
	return unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
}

// loopback returns ::1 with pure6, and else 127.0.0.1 in the form that the socket takes.
func loopback(ipv6Socket, pure6 bool, port uint16) unix.Sockaddr {
	addr := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if pure6 {
		addr = netip.IPv6Loopback()
	} else if ipv6Socket {
		addr = netip.AddrFrom16(addr.As16())
	}
	return toSockaddr(netip.AddrPortFrom(addr, port))
}

func toSockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

func fromSockaddr(sa unix.Sockaddr) netip.AddrPort {
	switch sa := sa.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(sa.Addr), uint16(sa.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(sa.Addr), uint16(sa.Port))
	}
	return netip.AddrPort{}
}

func localAddress(socket int) (netip.AddrPort, error) {
	sa, err := unix.Getsockname(socket)
	return fromSockaddr(sa), err
}
