package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"strconv"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/sniff"
)

// accessDenied is a fatal TLS alert.
const accessDenied = "\x15\x03\x03\x00\x02\x02\x31"

// screen copies what a client sends through a tunnel, unchanged, and checks the
// names by which it picks a site: the TLS server name, or the Host of every
// HTTP/1 request.
//
// Bytes that could still become either go on at once, since no server acts on
// half a request line or record header. So no other protocol is ever kept
// waiting, and a slow client gains nothing.
type screen struct {
	proxy  *Proxy
	client *stream
	server net.Conn
	target policy.Target
	early  int // how much of the look-ahead the server already has
}

func (s *screen) run() error {
	for {
		kind, err := s.identify()
		if err == nil && kind == sniff.HTTP {
			err = s.request()
		}
		if err == nil && kind == sniff.TLS {
			err = s.hello()
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if kind != sniff.HTTP {
			return s.pass(toTheEnd)
		}
	}
}

func (s *screen) identify() (sniff.Kind, error) {
	for {
		// Servers ignore empty lines before a request.
		if err := s.pass(int64(len(s.client.ahead) - len(bytes.TrimLeft(s.client.ahead, "\r\n")))); err != nil {
			return 0, err
		}
		if kind := sniff.Of(s.client.ahead); kind != sniff.Undecided {
			return kind, nil
		}
		if err := send(s.server, s.client.ahead[s.early:]); err != nil {
			return 0, err
		}
		s.early = len(s.client.ahead)
		if err := s.client.fill(); err != nil {
			return 0, err
		}
	}
}

// pass sends the client's next n bytes on.
func (s *screen) pass(n int64) error {
	held := int(min(n, int64(len(s.client.ahead))))
	if err := send(s.server, s.client.ahead[min(s.early, held):held]); err != nil {
		return err
	}
	s.client.skip(held)
	s.early = max(0, s.early-held)
	if n == int64(held) {
		return nil
	}
	return s.proxy.copy(s.server, s.client.Conn, n-int64(held))
}

// inTime runs read under the handshake's time limit.
func inTime[T any](s *screen, read func(*stream) (T, error)) (T, error) {
	_ = s.client.SetReadDeadline(time.Now().Add(s.proxy.limits.handshake))
	defer func() { _ = s.client.SetReadDeadline(time.Time{}) }()
	return read(s.client)
}

func (s *screen) unreadable(what string, err error) error {
	_, ofSocket := errors.AsType[*net.OpError](err)
	if broken := ofSocket && !timedOut(err); broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return net.ErrClosed // the client gave up; there is nothing to report
	}
	return s.proxy.refuse(malformed(s.target.String(), fmt.Errorf("its %s cannot be checked: %s", what, cause(err))))
}

func (s *screen) hello() error {
	name, err := inTime(s, serverName)
	if err != nil {
		err = s.unreadable("TLS server name", err)
	} else if name != "" {
		err = s.proxy.approveClaim(s.target, "TLS server name", name)
	}
	if err != nil {
		s.client.lastWords([]byte(accessDenied))
	}
	return err
}

// request checks and passes one request.
func (s *screen) request() error {
	head, err := inTime(s, readHead)
	if err != nil {
		err = s.unreadable("HTTP Host", err)
	}
	for i := 0; err == nil && i < len(head.hosts); i++ {
		err = s.proxy.approveClaim(s.target, "HTTP Host", head.hosts[i])
	}
	if err != nil {
		s.client.lastWords(response(err))
		return err
	}
	if err = s.pass(int64(head.size) + head.bodySize); err == nil && head.chunked {
		err = s.passChunks()
	}
	return err
}

func (s *screen) passChunks() error {
	for {
		end, err := s.client.lineEnd(0)
		if err != nil {
			return err
		}
		digits, _, _ := strings.Cut(string(s.client.ahead[:end]), ";")
		size, err := strconv.ParseUint(strings.TrimRight(digits, " \t\r\n"), 16, 62)
		if err != nil {
			return s.unreadable("HTTP Host", errors.New("a chunk has no valid size"))
		}
		if err := s.pass(int64(end) + int64(size)); err != nil {
			return err
		}
		// After data this is the chunk's own line end; after the last chunk, the trailer.
		if end, err = s.client.headEnd(); err != nil {
			return err
		}
		if size > 0 && end > len("\r\n") {
			return s.unreadable("HTTP Host", errors.New("a chunk is longer than it says"))
		}
		if err := s.pass(int64(end)); err != nil || size == 0 {
			return err
		}
	}
}

// requestHead is what the screen needs to know of a request.
type requestHead struct {
	size     int
	hosts    []string // every place where it names a site
	bodySize int64
	chunked  bool
}

// readHead reads a request's head into the look-ahead. http.ReadRequest will
// not do: it refuses URLs that servers accept, and drops the Host header of a
// request with an absolute URL.
func readHead(s *stream) (head requestHead, err error) {
	if head.size, err = s.headEnd(); err != nil {
		return head, err
	}
	line, rest, _ := bytes.Cut(s.ahead[:head.size], []byte("\n"))
	header, err := textproto.NewReader(bufio.NewReaderSize(bytes.NewReader(rest), len(rest))).ReadMIMEHeader()
	if err != nil { // its text quotes the header, which may be a secret
		return head, errors.New("a header is malformed")
	}
	for name := range header {
		if strings.Contains(name, " ") {
			return head, errors.New("a header name has a space")
		}
	}
	if fields := strings.Fields(string(line)); len(fields) > 1 && fields[1][0] != '/' {
		if _, location, absolute := strings.Cut(fields[1], "://"); absolute {
			authority := location[:strings.IndexAny(location+"/", "/?")]
			head.hosts = append(head.hosts, authority)
		}
	}
	for _, host := range header["Host"] {
		if host != "" {
			head.hosts = append(head.hosts, host)
		}
	}
	head.bodySize, head.chunked, err = bodyFraming(header["Content-Length"], header["Transfer-Encoding"])
	return head, err
}

// bodyFraming refuses a body whose end two readers could place differently,
// since a request could hide behind it.
func bodyFraming(lengths, encodings []string) (size int64, chunked bool, err error) {
	switch {
	case len(lengths)+len(encodings) == 0:
		return 0, false, nil
	case len(lengths) == 0 && len(encodings) == 1 && strings.EqualFold(encodings[0], "chunked"):
		return 0, true, nil
	case len(lengths) == 1 && len(encodings) == 0:
		if n, err := strconv.ParseUint(lengths[0], 10, 62); err == nil {
			return int64(n), false, nil
		}
	}
	return 0, false, errors.New("the length of a request's body is ambiguous")
}
