//go:build linux

package unixsock

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// Sizes and offsets in struct msghdr, mmsghdr and iovec on 64-bit Linux.
const (
	headerSize, batchEntrySize, pieceSize = 56, 64, 16

	atName, atNameSize, atPieces, atPieceCount, atControl, atControlSize = 0, 8, 16, 24, 32, 40

	maxPieces  = 1024
	maxControl = 128 << 10
	maxChunk   = 4 << 20 // read from the caller at a time; more than any datagram
)

// piece is a stretch of the caller's memory.
type piece struct{ at, size uint64 }

// message is one message that init sends in the caller's place.
type message struct {
	to      address
	pieces  []piece
	control []byte
	opened  []int // to close afterwards
}

func (m *message) close() {
	for _, fd := range m.opened {
		unix.Close(fd)
	}
}

// send answers sendto, sendmsg and sendmmsg.
func (b *Broker) send(c *notify.Call) notify.Reply {
	if b.datagrams.mayContinue(c.TID) {
		return notify.Continue()
	}
	return notify.Later(func(c *notify.Call) notify.Reply {
		socket, err := c.Dup(c.Int(0))
		if err != nil {
			return notify.Fail(err)
		}
		defer unix.Close(socket)
		var result int
		switch c.Number {
		case unix.SYS_SENDTO:
			m := &message{pieces: []piece{{c.Args[1], c.Args[2]}}}
			if m.to, err = readAddress(c, c.Args[4], c.Int(5)); err == nil {
				result, err = b.deliver(c, socket, m, c.Int(3))
			}
		case unix.SYS_SENDMSG:
			result, err = b.sendHeader(c, socket, c.Args[1], c.Int(2))
		default:
			result, err = b.sendBatch(c, socket)
		}
		if err != nil {
			return notify.Fail(err)
		}
		return notify.Return(int64(result))
	})
}

func (b *Broker) sendBatch(c *notify.Call, socket int) (sent int, err error) {
	for sent < int(min(uint32(c.Args[2]), maxPieces)) {
		entry := c.Args[1] + uint64(sent)*batchEntrySize
		n, err := b.sendHeader(c, socket, entry, c.Int(3))
		if err == nil && c.Valid() {
			err = c.Write(entry+headerSize, binary.NativeEndian.AppendUint32(nil, uint32(n)))
		}
		if err != nil && sent == 0 {
			return 0, err
		} else if err != nil {
			break
		}
		sent++
	}
	return sent, nil
}

func (b *Broker) sendHeader(c *notify.Call, socket int, at uint64, flags int) (int, error) {
	header := make([]byte, headerSize)
	if err := c.Read(at, header); err != nil {
		return 0, err
	}
	field := func(b []byte, offset int) uint64 { return binary.NativeEndian.Uint64(b[offset:]) }
	if field(header, atPieceCount) > maxPieces {
		return 0, unix.EMSGSIZE
	} else if field(header, atControlSize) > maxControl {
		return 0, unix.ENOBUFS
	}
	m := &message{control: make([]byte, field(header, atControlSize))}
	pieces := make([]byte, field(header, atPieceCount)*pieceSize)
	err := errors.Join(c.Read(field(header, atPieces), pieces), c.Read(field(header, atControl), m.control))
	if name := field(header, atName); name != 0 && err == nil {
		m.to, err = readAddress(c, name, min(int(int32(field(header, atNameSize))), maxAddress))
	}
	if err != nil {
		return 0, err
	}
	for ; len(pieces) > 0; pieces = pieces[pieceSize:] {
		m.pieces = append(m.pieces, piece{field(pieces, 0), field(pieces, 8)})
	}
	return b.deliver(c, socket, m, flags)
}

// deliver judges a message's address and sends it.
func (b *Broker) deliver(c *notify.Call, socket int, m *message, flags int) (int, error) {
	defer m.close()
	kind, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
	if err != nil {
		return 0, err
	}
	if path, abstract := m.to.name(); path != "" && !abstract && kind == unix.SOCK_DGRAM {
		t, err := b.find(c, path)
		if err != nil {
			return 0, err
		}
		m.to, m.opened = fileAddress(t.fd), append(m.opened, t.fd)
	}
	if err := m.translateControl(c); err != nil {
		return 0, err
	}
	sent, err := m.transmit(c, socket, flags, kind == unix.SOCK_STREAM)
	if sent > 0 {
		return sent, nil
	}
	if errors.Is(err, unix.EPIPE) && flags&unix.MSG_NOSIGNAL == 0 && kind == unix.SOCK_STREAM {
		if pid, pidErr := c.PID(); pidErr == nil && c.Valid() {
			_ = unix.Tgkill(pid, c.TID, unix.SIGPIPE) // EPIPE tells the caller in any case
		}
	}
	return 0, err
}

// translateControl puts init's copies in place of the descriptors that a message
// passes: the caller's numbers would otherwise pass init's own. Credentials are
// left to the kernel, which accepts only the sender's.
func (m *message) translateControl(c *notify.Call) error {
	order := binary.NativeEndian
	var translated []byte
	for rest := m.control; len(rest) >= unix.SizeofCmsghdr; {
		size := order.Uint64(rest)
		if size < unix.SizeofCmsghdr || size > uint64(len(rest)) {
			return unix.EINVAL
		}
		item := make([]byte, unix.CmsgSpace(int(size)-unix.SizeofCmsghdr))
		copy(item, rest[:size])
		rest = rest[min(len(rest), len(item)):]
		socketLevel, kind := order.Uint32(item[8:]) == unix.SOL_SOCKET, order.Uint32(item[12:])
		if socketLevel && kind == unix.SCM_CREDENTIALS {
			continue
		}
		for fds := item[unix.SizeofCmsghdr:size]; socketLevel && kind == unix.SCM_RIGHTS && len(fds) >= 4; fds = fds[4:] {
			fd, err := c.Dup(int(int32(order.Uint32(fds))))
			if err != nil {
				return err
			}
			m.opened = append(m.opened, fd)
			order.PutUint32(fds, uint32(fd))
		}
		translated = append(translated, item...)
	}
	m.control = translated
	return nil
}

// chunk reads the next bytes of the message.
func (m *message) chunk(c *notify.Call) ([]byte, error) {
	var data []byte
	for len(m.pieces) > 0 && len(data) < maxChunk {
		p := &m.pieces[0]
		size := min(p.size, uint64(maxChunk-len(data)))
		data = append(data, make([]byte, size)...)
		if err := c.Read(p.at, data[len(data)-int(size):]); err != nil {
			return nil, err
		}
		if p.at, p.size = p.at+size, p.size-size; p.size == 0 {
			m.pieces = m.pieces[1:]
		}
	}
	return data, nil
}

// transmit sends as the caller's socket would, waiting if it blocks.
func (m *message) transmit(c *notify.Call, socket, flags int, stream bool) (sent int, err error) {
	w, err := newWaiter(socket, flags)
	var data []byte
	for first := true; err == nil && (first || len(data) > 0 || len(m.pieces) > 0); {
		if len(data) == 0 {
			if data, err = m.chunk(c); err != nil {
				break
			} else if !stream && len(m.pieces) > 0 {
				return 0, unix.EMSGSIZE
			} else if !c.Valid() {
				return sent, unix.ESRCH
			}
		}
		var n int
		n, err = sendTo(socket, data, m.control, m.to, flags&^unix.MSG_ZEROCOPY|unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		if errors.Is(err, unix.EAGAIN) {
			err = w.wait(c)
		} else if err == nil {
			first, data, m.control, sent = false, data[n:], nil, sent+n
		}
	}
	return sent, err
}
