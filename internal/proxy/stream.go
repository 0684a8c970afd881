package proxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"
)

// Most handshakes are small. Only so many may be large at one time, which
// bounds the memory that stalled ones hold.
const (
	largeHead     = 8 << 10
	maxLargeHeads = 256
)

var (
	errOversized = errors.New("the handshake is larger than 64 KiB")
	errCrowded   = errors.New("too many large handshakes are under way")
)

// stream is a connection with look-ahead. Unlike a bufio.Reader it holds no
// buffer once the look-ahead is used up, and lets the socket be spliced.
type stream struct {
	net.Conn
	ahead []byte // read from Conn and not yet consumed

	large   *atomic.Int32 // counts the proxy's large look-aheads; nil for no limit
	isLarge bool
}

func (s *stream) Read(b []byte) (int, error) {
	if len(s.ahead) == 0 {
		return s.Conn.Read(b)
	}
	n := copy(b, s.ahead)
	s.skip(n)
	return n, nil
}

// CloseWrite passes a half-close on.
func (s *stream) CloseWrite() error { return closeWrite(s.Conn) }

func (s *stream) skip(n int) {
	if s.ahead = s.ahead[n:]; len(s.ahead) == 0 {
		s.release()
	}
}

// release drops the look-ahead.
func (s *stream) release() {
	if s.isLarge {
		s.large.Add(-1)
	}
	s.ahead, s.isLarge = nil, false
}

// fill adds at least one byte to the look-ahead.
func (s *stream) fill() error {
	have := len(s.ahead)
	if have >= maxHead {
		return errOversized
	}
	if have >= largeHead && s.large != nil && !s.isLarge {
		if s.isLarge = true; s.large.Add(1) > maxLargeHeads {
			return errCrowded
		}
	}
	s.ahead = slices.Grow(s.ahead, 512)
	n, err := io.ReadAtLeast(s.Conn, s.ahead[have:min(cap(s.ahead), maxHead)], 1)
	s.ahead = s.ahead[:have+n]
	return err
}

// need makes the look-ahead at least n bytes long.
func (s *stream) need(n int) error {
	for len(s.ahead) < n {
		if err := s.fill(); err != nil {
			return err
		}
	}
	return nil
}

// take consumes exactly n bytes.
func (s *stream) take(n int) ([]byte, error) {
	if err := s.need(n); err != nil {
		return nil, err
	}
	taken := s.ahead[:n:n]
	s.skip(n)
	return taken, nil
}

// lineEnd returns the offset just past the line that starts at offset from.
func (s *stream) lineEnd(from int) (int, error) {
	for {
		if i := bytes.IndexByte(s.ahead[from:], '\n'); i >= 0 {
			return from + i + 1, nil
		}
		from = len(s.ahead)
		if err := s.fill(); err != nil {
			return 0, err
		}
	}
}

// headEnd returns the offset just past the first empty line.
func (s *stream) headEnd() (int, error) {
	for start := 0; ; {
		end, err := s.lineEnd(start)
		if err != nil {
			return end, err
		}
		if line := string(s.ahead[start:end]); line == "\n" || line == "\r\n" {
			return end, nil
		}
		start = end
	}
}

// lastWords sends a refusal. Closing with unread input would send a reset,
// which can overtake it, so the input is read for a moment.
func (s *stream) lastWords(words []byte) {
	s.release()
	_ = s.SetDeadline(time.Now().Add(time.Second))
	if _, err := s.Write(words); err == nil && s.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, s.Conn, 4*maxHead)
	}
}

// closeWrite half-closes c, or closes it if it has no such notion.
func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}

// reset closes c so that its peer sees an error and not an orderly end.
func reset(c net.Conn) {
	if tcp, ok := c.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = c.Close()
}
