package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	// self-dial NETWORK ADDRESS: listens, closes, listens again, and connects to that
	probes["self-dial"] = func(args []string) error {
		l, err := net.Listen(args[0], args[1])
		if err != nil {
			return err
		}
		l.Close()
		if l, err = net.Listen(args[0], l.Addr().String()); err != nil {
			return err
		}
		defer l.Close()
		client, err := net.Dial(args[0], l.Addr().String())
		if err != nil {
			return err
		}
		server, err := l.Accept()
		if err != nil {
			return err
		}
		client.Close()
		_, err = io.ReadAll(server) // ends only if nobody else holds the client's socket
		fmt.Println(l.Addr())
		return err
	}
	// reuse-port: binds to find a free port, closes, and binds that port again
	probes["reuse-port"] = func([]string) error {
		var at unix.Sockaddr = &unix.SockaddrInet4{}
		for range 2 {
			fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
			if err = errors.Join(err, unix.Bind(fd, at)); err != nil {
				return err
			}
			if at, err = unix.Getsockname(fd); err != nil {
				return err
			}
			unix.Close(fd)
		}
		return nil
	}
	// side-doors ADDRESS:PORT: tries the ways to connect that Landlock misses; prints those that work
	probes["side-doors"] = sideDoors
}

func sideDoors(args []string) error {
	to, err := netip.ParseAddrPort(args[0])
	if err != nil {
		return err
	}
	target := &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	try := func(name string, kind, protocol int, use func(fd int) error) {
		if fd, err := unix.Socket(unix.AF_INET, kind, protocol); err == nil {
			if use(fd) == nil {
				fmt.Println(name)
			}
			unix.Close(fd)
		}
	}
	try("mptcp", unix.SOCK_STREAM, unix.IPPROTO_MPTCP, func(fd int) error { return unix.Connect(fd, target) })
	try("fastopen", unix.SOCK_STREAM, 0, func(fd int) error { return unix.Sendto(fd, []byte("x"), unix.MSG_FASTOPEN, target) })
	try("udp", unix.SOCK_DGRAM, 0, func(fd int) error { return unix.Sendto(fd, []byte("x"), 0, target) })
	try("wide-listener", unix.SOCK_STREAM, 0, func(fd int) error {
		err := unix.Listen(fd, 1)
		if name, _ := unix.Getsockname(fd); err == nil && name.(*unix.SockaddrInet4).Addr != [4]byte{} {
			return errors.New("not on every address")
		}
		return err
	})
	return raceConnect(target, try)
}

// raceConnect has another thread switch the address between a listener of the
// probe's own and the target.
func raceConnect(target *unix.SockaddrInet4, try func(string, int, int, func(int) error)) error {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer l.Close()
	pack := func(addr [4]byte, port int) uint64 {
		raw := unix.RawSockaddrInet4{Family: unix.AF_INET, Port: uint16(port>>8 | port<<8), Addr: addr}
		return *(*uint64)(unsafe.Pointer(&raw))
	}
	choices := [2]uint64{pack([4]byte{127, 0, 0, 1}, l.Addr().(*net.TCPAddr).Port), pack(target.Addr, target.Port)}
	address, done := new([2]atomic.Uint64), new(atomic.Bool)
	defer done.Store(true)
	go func() {
		for i := 0; !done.Load(); i++ {
			address[0].Store(choices[i%2])
		}
	}()
	for range 100 {
		try("race", unix.SOCK_STREAM, 0, func(fd int) error {
			_, _, _ = unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(address)), unix.SizeofSockaddrInet4)
			if peer, _ := unix.Getpeername(fd); peer == nil || peer.(*unix.SockaddrInet4).Port != target.Port {
				return unix.ENOTCONN
			}
			return nil
		})
	}
	return nil
}
