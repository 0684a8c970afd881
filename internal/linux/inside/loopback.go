//go:build linux

package inside

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/wire"
)

// offerProxy listens on the sandbox's loopback and hands the socket to the
// supervisor, which accepts on it from outside.
func (s *sandbox) offerProxy() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("make the proxy's socket: %w", err)
	}
	defer unix.Close(fd)
	if err := raiseLoopback(fd); err != nil {
		return fmt.Errorf("bring up the loopback interface: %w", err)
	}
	if err = unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: plan.ProxyPort}); err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		return fmt.Errorf("listen for the proxy: %w", err)
	}
	s.send(wire.Event{Proxy: true}, fd)
	return nil
}

func raiseLoopback(socket int) error {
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
