//go:build linux

package protocol

import (
	"io"

	"golang.org/x/sys/unix"
)

// Gateway is an event about the network, and comes with one socket. One field is
// set, besides Blocking and Kind.
type Gateway struct {
	DNS bool // the socket is the stub resolver's

	// Direct is an address and port, and the socket listens for connections to it.
	Direct string

	// Connect is an address and port, and the socket a line. The supervisor
	// sends the outcome, and after a zero init sends the connection.
	Connect  string
	Blocking bool // the caller's socket blocks

	// Publish is a port, and the socket a line. The supervisor sends a word once
	// it has tried to listen, and one for each client, which init answers with a
	// connection. Init ends the line when the port closes.
	Publish uint16

	// Bind is a port, and the socket a line. The supervisor sends EADDRINUSE if
	// the port is taken on the host, and otherwise ends the line.
	Bind uint16

	// Abstract is the "@name" of a socket on the host, and the socket a line. The
	// supervisor sends the outcome, and with a zero a connection of that Kind.
	Abstract string
	Kind     int
}

// A line is a socket pair that carries one conversation in words: an error
// number, and perhaps a descriptor. Conversations thus never wait for each other.

// NewLine returns the two ends of a line.
func NewLine() ([2]int, error) {
	return unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
}

// SendWord writes one word. The receiver gets a copy of fd, unless that is negative.
func SendWord(line int, errno unix.Errno, fd int) error {
	var rights []byte
	if fd >= 0 {
		rights = unix.UnixRights(fd)
	}
	return unix.Sendmsg(line, []byte{byte(errno)}, rights, nil, unix.MSG_NOSIGNAL)
}

// ReceiveWord reads one word. The descriptor is -1 if it has none, and the error
// io.EOF at the end of the line.
func ReceiveWord(line int) (errno unix.Errno, fd int, err error) {
	var word [1]byte
	control := make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := unix.Recvmsg(line, word[:], control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, -1, err
	}
	if n == 0 {
		return 0, -1, io.EOF
	}
	var fds []int
	if err := collect(control[:controlSize], &fds); err != nil || len(fds) == 0 {
		return unix.Errno(word[0]), -1, err
	}
	return unix.Errno(word[0]), fds[0], nil
}
