//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// The stub resolver's port, and the one it takes without the capability for that.
const (
	dnsPort     = 53
	highDNSPort = 61053
)

// offerProxy makes the proxy's and the stub resolver's sockets on the sandbox's
// loopback and hands them to the supervisor, which serves them from outside.
func (s *sandbox) offerProxy() error {
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bring up the loopback interface: %w", err)
	}
	seemConnected()
	if err := s.offer(protocol.Event{Proxy: true}, unix.SOCK_STREAM, plan.ProxyPort); err != nil {
		return fmt.Errorf("listen for the proxy: %w", err)
	}
	stub := protocol.Event{Gateway: &protocol.Gateway{DNS: true}}
	err := s.offer(stub, unix.SOCK_DGRAM, dnsPort)
	if errors.Is(err, unix.EACCES) {
		err = s.offer(stub, unix.SOCK_DGRAM, highDNSPort)
	}
	if err != nil {
		return fmt.Errorf("listen for name lookups: %w", err)
	}
	return nil
}

// offerLocalPorts stands in for the gateway as far as is possible without
// stopping calls: it listens on each of the host's ports that a rule names.
func (s *sandbox) offerLocalPorts() {
	offered := map[uint16]bool{0: true}
	for _, rule := range s.plan.Network.Allow {
		if offered[rule.Port] || !(policy.Target{Host: rule.Pattern}).Loopback() {
			continue
		}
		offered[rule.Port] = true
		to := "127.0.0.1:" + strconv.Itoa(int(rule.Port))
		if err := s.offer(protocol.Event{Gateway: &protocol.Gateway{Direct: to}}, unix.SOCK_STREAM, rule.Port); err != nil {
			s.send(protocol.Event{Notice: rule.String() + " can be reached only through the proxy: " + err.Error()})
		}
	}
}

// offer sends an event with a socket that is ready on a port of 127.0.0.1.
func (s *sandbox) offer(e protocol.Event, kind int, port uint16) error {
	fd, err := unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err = unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(port)}); err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err == nil {
		s.send(e, fd)
	}
	return err
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	if err := unix.IoctlIfreq(socket, unix.SIOCGIFFLAGS, lo); err != nil || lo.Uint16()&unix.IFF_UP != 0 {
		return err
	}
	lo.SetUint16(lo.Uint16() | unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, lo)
}
