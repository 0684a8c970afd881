//go:build linux

package unixsock

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// These pass an address on byte for byte, whatever its family.

func connectTo(socket int, to address) error {
	_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(unsafe.SliceData(to))), uintptr(len(to)))
	if errno != 0 {
		return errno
	}
	return nil
}

func sendTo(socket int, data, control []byte, to address, flags int) (int, error) {
	piece := unix.Iovec{Base: unsafe.SliceData(data)}
	piece.SetLen(len(data))
	header := unix.Msghdr{Iov: &piece, Iovlen: 1, Control: unsafe.SliceData(control), Namelen: uint32(len(to))}
	header.SetControllen(len(control))
	if len(to) > 0 {
		header.Name = &to[0]
	}
	n, _, errno := unix.Syscall(unix.SYS_SENDMSG, uintptr(socket), uintptr(unsafe.Pointer(&header)), uintptr(flags))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
