//go:build linux

package pid1

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// seemConnected gives loopback a second address in each family. With only
// 127.0.0.1 and ::1, glibc fails every look-up that asks for one family with
// AI_ADDRCONFIG. With only one family, "localhost" would mean one address to
// clients and maybe the other to servers. Under bubblewrap init may not do this.
func seemConnected() {
	if socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err == nil {
		request := struct { // struct in6_ifreq
			addr         [16]byte
			bits, device uint32
		}{[16]byte{0: 0xfe, 1: 0x80, 15: 1}, 128, 1}
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCSIFADDR, uintptr(unsafe.Pointer(&request)))
		unix.Close(socket)
		if errno != 0 && errno != unix.EACCES { // EACCES: IPv6 is switched off
			return
		}
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(socket)
	if alias, err := unix.NewIfreq("lo:1"); err == nil && alias.SetInet4Addr([]byte{127, 0, 0, 2}) == nil {
		_ = unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias) // it protects nothing, and most programs do without
	}
}
