//go:build linux

// Package drafts carries the guard's requests about protected names to the
// supervisor. The guard never changes such a name. It passes on what a command
// asks for, and the supervisor, outside the sandbox, installs it or holds it.
package drafts

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Op is what a command does.
type Op uint32

// The operations.
const (
	Open    Op = iota + 1 // with Flags and Mode; answered with a draft to write to
	Put                   // the file sent along, or a link to Other, takes the name, with the Flags of renameat2
	Config                // likewise, for a git config that is not harmless
	Rename                // the protected name Other takes the name, with the same Flags
	Take                  // the content goes into the file sent along, and the name is removed
	Symlink               // to Other
	Unlink
	Mkdir // with Mode
	Rmdir
	Chmod // to Mode

	// LockIndex and CommitIndex come before git makes the file index.lock, and
	// before it renames it. LockRef comes before it locks a branch or HEAD, and
	// MoveRef after it has renamed that lock.
	LockIndex
	CommitIndex
	LockRef
	MoveRef
)

// ErrReverts is the only answer to git's locks that fails the call.
const ErrReverts = unix.ECANCELED

// Header is the fixed part of a message.
type Header struct {
	Op      Op
	Flags   uint32
	Mode    uint32 // without the bits of the caller's umask
	Errno   uint32 // in an answer
	Command uint64
}

// Message is a request, or the answer to one.
type Message struct {
	Header
	Path  string // absolute, with no link before the last name
	Other string
}

// Conn is one end of the socket pair. The guard asks one thing at a time.
type Conn int

// Pair returns the supervisor's end and the guard's.
func Pair() (Conn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, nil, os.NewSyscallError("socketpair", err)
	}
	return Conn(fds[0]), os.NewFile(uintptr(fds[1]), "drafts"), nil
}

// Send writes a message, with a copy of file unless that is negative.
func (c Conn) Send(m Message, file int) error {
	data, err := binary.Append(nil, binary.NativeEndian, m.Header)
	if err != nil || len(m.Path) >= unix.PathMax || len(m.Other) >= unix.PathMax {
		return unix.ENAMETOOLONG
	}
	var rights []byte
	if file >= 0 {
		rights = unix.UnixRights(file)
	}
	data = append(data, m.Path+"\x00"+m.Other...)
	for {
		if err := unix.Sendmsg(int(c), data, rights, nil, unix.MSG_NOSIGNAL); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Receive returns the next message and its file, which is -1 if there is none or
// this process has no room for it. The error is io.EOF once the other end has gone.
func (c Conn) Receive() (m Message, file int, err error) {
	data, control := make([]byte, binary.Size(m.Header)+2*unix.PathMax), make([]byte, unix.CmsgSpace(4))
	n, controlSize := 0, 0
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		n, controlSize, _, _, err = unix.Recvmsg(int(c), data, control, unix.MSG_CMSG_CLOEXEC)
	}
	if err != nil || n == 0 {
		return m, -1, errors.Join(io.EOF, err)
	}
	file = -1
	if rights, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(rights) == 1 {
		if fds, _ := unix.ParseUnixRights(&rights[0]); len(fds) == 1 {
			file = fds[0]
		}
	}
	size, err := binary.Decode(data[:n], binary.NativeEndian, &m.Header)
	m.Path, m.Other, _ = strings.Cut(string(data[size:n]), "\x00")
	return m, file, err
}
