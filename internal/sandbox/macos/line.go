//go:build darwin || linux

package macos

import (
	"bytes"
	"encoding/gob"
	"errors"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxDescriptors is the most that one message of macOS can carry.
const maxDescriptors = 254

// line carries values, and descriptors beside them, over a Unix socket.
type line struct {
	*net.UnixConn
	encoder *gob.Encoder
	encoded bytes.Buffer
	decoder *gob.Decoder

	room int   // the bytes that the value being received may still take
	fds  []int // those that have come with it
}

// newLine takes over the socket.
func newLine(socket *os.File) (*line, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	l := new(line)
	if l.UnixConn, _ = conn.(*net.UnixConn); l.UnixConn == nil {
		return nil, errors.Join(errors.New("not a Unix socket"), conn.Close())
	}
	l.encoder, l.decoder = gob.NewEncoder(&l.encoded), gob.NewDecoder(l)
	return l, nil
}

// inheritedLine is newLine for the descriptor that an argument names.
func inheritedLine(arg string) (*line, error) {
	fd, err := strconv.Atoi(arg)
	if err != nil {
		return nil, err
	}
	return newLine(os.NewFile(uintptr(fd), "control"))
}

// linePair returns a line, and its other end for another process.
func linePair() (*line, *os.File, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	l, err := newLine(ours)
	if err != nil {
		theirs.Close()
	}
	return l, theirs, err
}

func send[T bool | order | event](l *line, value T, files ...*os.File) error {
	defer l.encoded.Reset()
	if err := l.encoder.Encode(value); err != nil {
		return err
	}
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, f := range files {
			fds[i] = int(f.Fd())
		}
		if _, _, err := l.WriteMsgUnix(l.encoded.Next(1), unix.UnixRights(fds...), nil); err != nil {
			return err
		}
	}
	_, err := l.Write(l.encoded.Bytes())
	return err
}

// receive reads a value of at most size bytes, since the sender may be inside a sandbox.
func receive[T bool | order | event](l *line, size int) (value T, fds []int, err error) {
	l.room = size
	err = l.decoder.Decode(&value)
	if fds, l.fds = l.fds, nil; err != nil {
		closeAll(fds)
		fds = nil
	}
	return value, fds, err
}

// Read is for the decoder.
func (l *line) Read(b []byte) (int, error) {
	if l.room <= 0 || len(l.fds) > maxDescriptors {
		return 0, errors.New("the message is too large")
	}
	control := make([]byte, unix.CmsgSpace(4*maxDescriptors))
	n, controlSize, _, _, err := l.ReadMsgUnix(b, control)
	if err != nil {
		return 0, err
	}
	l.room -= n
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i]) // no other kind was asked for
		l.fds = append(l.fds, fds...)
	}
	return n, err
}

// ReadByte keeps the decoder from reading ahead, into the next value's descriptors.
func (l *line) ReadByte() (byte, error) {
	var b [1]byte
	_, err := l.Read(b[:])
	return b[0], err
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
