package inspect

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net/http"

	"golang.org/x/net/http/httpguts"

	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/mask"
)

// Parts of the first two bytes of a frame (RFC 6455, section 5.2).
const (
	frameFinal     = 0x80
	frameReserved  = 0x70 // set by extensions, such as compression
	frameOpcode    = 0x0f
	frameControl   = 0x08
	frameMasked    = 0x80
	frameLength16  = 126
	frameLength64  = 127
	longestControl = 125
)

func wantsWebSocket(r *http.Request) bool {
	return httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") &&
		httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "websocket")
}

// concealedSocket is a WebSocket to a server from whose messages secrets are
// taken out. A message may leave in other fragments than it came in.
type concealedSocket struct {
	io.ReadWriteCloser
	src     *bufio.Reader
	conceal *mask.Replacer
	message *mask.Stream

	frame  exactReader // the unread payload of the current data frame
	final  bool        // that frame ends its message
	opcode byte        // for the next fragment; zero continues a message

	piece, payload, out []byte
	ready               []byte // the unread end of out
}

func newConcealedSocket(server io.ReadWriteCloser, conceal *mask.Replacer) *concealedSocket {
	return &concealedSocket{
		ReadWriteCloser: server, src: bufio.NewReader(server),
		conceal: conceal, message: conceal.Stream(), piece: make([]byte, 32<<10),
	}
}

// CloseWrite passes a half-close on.
func (s *concealedSocket) CloseWrite() error { return closeWrite(s.ReadWriteCloser) }

func (s *concealedSocket) Read(p []byte) (int, error) {
	for len(s.ready) == 0 {
		if err := s.advance(); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.ready)
	s.ready = s.ready[n:]
	return n, nil
}

// advance reads a control frame or a piece of a data frame.
func (s *concealedSocket) advance() error {
	if s.frame.left == 0 {
		first, length, err := readFrameHead(s.src)
		if err != nil {
			return err
		}
		if first&frameControl != 0 {
			return s.control(first, length)
		}
		s.frame, s.final = exactReader{s.src, length}, first&frameFinal != 0
		if opcode := first & frameOpcode; opcode != 0 {
			s.opcode = opcode
		}
	}
	piece := s.piece[:min(uint64(len(s.piece)), s.frame.left)]
	if _, err := io.ReadFull(&s.frame, piece); err != nil {
		return err
	}
	last := s.final && s.frame.left == 0
	s.payload = s.message.Append(s.payload[:0], piece, last)
	if last {
		s.opcode |= frameFinal
	}
	if last || len(s.payload) > 0 {
		s.emit(s.opcode, s.payload)
		s.opcode = 0
	}
	return nil
}

func (s *concealedSocket) control(first byte, length uint64) error {
	if length > longestControl {
		return errors.New("oversized WebSocket control frame")
	}
	if _, err := io.ReadFull(s.src, s.piece[:length]); err != nil {
		return err
	}
	payload := s.conceal.Replace(string(s.piece[:length]))
	s.emit(first, []byte(payload[:min(len(payload), longestControl)]))
	return nil
}

func (s *concealedSocket) emit(first byte, payload []byte) {
	out := append(s.out[:0], first)
	switch n := len(payload); {
	case n < frameLength16:
		out = append(out, byte(n))
	case n < 1<<16:
		out = binary.BigEndian.AppendUint16(append(out, frameLength16), uint16(n))
	default:
		out = binary.BigEndian.AppendUint64(append(out, frameLength64), uint64(n))
	}
	s.out = append(out, payload...)
	s.ready = s.out
}

func readFrameHead(src io.Reader) (first byte, length uint64, err error) {
	var head [2]byte
	if _, err := io.ReadFull(src, head[:]); err != nil {
		return 0, 0, err
	}
	if head[0]&frameReserved != 0 || head[1]&frameMasked != 0 {
		return 0, 0, errors.New("a compressed or masked WebSocket frame cannot be searched for secrets")
	}
	var long [8]byte
	switch long[7] = head[1]; head[1] {
	case frameLength16:
		_, err = io.ReadFull(src, long[6:])
	case frameLength64:
		_, err = io.ReadFull(src, long[:])
	}
	return head[0], binary.BigEndian.Uint64(long[:]), err
}
