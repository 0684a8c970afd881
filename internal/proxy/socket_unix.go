//go:build unix

package proxy

import (
	"errors"

	"golang.org/x/sys/unix"
)

func readSocket(fd uintptr, b []byte) (int, error) {
	return uninterrupted(func() (int, error) { return unix.Read(int(fd), b) })
}

// readable reports, without waiting, whether a listener has a client.
func readable(fd uintptr) bool {
	n, _ := uninterrupted(func() (int, error) {
		return unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	})
	return n > 0
}

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
