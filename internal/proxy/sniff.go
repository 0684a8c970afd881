package proxy

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"

	"golang.org/x/net/http/httpguts"
)

// opening is what a client's next bytes turn out to be.
type opening uint8

const (
	openingUndecided opening = iota // too few bytes to tell
	openingOpaque
	openingTLS
	openingHTTP
)

// A line that fills the look-ahead counts as a request if a path starts this early.
const pathWithin = 64

// sniff tells TLS and HTTP/1 from everything else by their first bytes.
func sniff(b []byte) opening {
	const changeCipherSpec, applicationData = 20, 23
	switch {
	case len(b) == 0:
		return openingUndecided
	case changeCipherSpec <= b[0] && b[0] <= applicationData:
		return sniffTLS(b)
	}
	return sniffHTTP(b)
}

// sniffTLS takes any record for TLS, since servers skip some before the hello.
// Version 3.0 needs more evidence: it is also how a little-endian length of
// about 790 starts.
func sniffTLS(b []byte) opening {
	const alert, handshake, clientHello = 21, 22, 1
	switch {
	case len(b) > 1 && b[1] != 3:
		return openingOpaque
	case len(b) > 2 && b[2] != 0:
		return openingTLS
	case len(b) < 6:
		return openingUndecided
	case b[0] == handshake && b[5] == clientHello, b[0] == alert && b[3] == 0 && b[4] == 2:
		return openingTLS
	}
	return openingOpaque
}

// sniffHTTP looks for a request line, as loosely as a lenient server would.
func sniffHTTP(b []byte) opening {
	method := 0
	for method < len(b) && isTokenByte(b[method]) {
		method++
	}
	switch {
	case method == 0 || method >= maxHead:
		return openingOpaque
	case method == len(b):
		return openingUndecided
	case b[method] != ' ' && b[method] != '\t':
		return openingOpaque
	}
	line, _, whole := bytes.Cut(b[method:], []byte("\n"))
	switch {
	case whole:
		line = bytes.TrimRight(line, " \t\r")
		if version := line[bytes.LastIndexAny(line, " \t")+1:]; bytes.HasPrefix(bytes.ToUpper(version), []byte("HTTP/")) {
			return openingHTTP
		}
	case len(b) < maxHead:
		return openingUndecided
	case bytes.IndexByte(line[:min(len(line), pathWithin)], '/') >= 0: // an endless URL
		return openingHTTP
	}
	return openingOpaque
}

func isTokenByte(c byte) bool { return httpguts.IsTokenRune(rune(c)) }

// serverName reads a ClientHello into the look-ahead of s and returns the name
// in it, which is empty if the client gave none.
func serverName(s *stream) (string, error) {
	var name string
	errSeen := errors.New("seen the hello")
	err := tls.Server(&peeker{Conn: s.Conn, stream: s}, &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, errSeen
		},
	}).Handshake()
	if errors.Is(err, errSeen) {
		return name, nil
	}
	return "", err
}

// peeker shows crypto/tls a stream without consuming it, and drops its alerts.
type peeker struct {
	net.Conn
	stream *stream
	offset int
}

func (p *peeker) Read(b []byte) (int, error) {
	if err := p.stream.need(p.offset + 1); err != nil {
		return 0, err
	}
	n := copy(b, p.stream.ahead[p.offset:])
	p.offset += n
	return n, nil
}

func (p *peeker) Write(b []byte) (int, error) { return len(b), nil }
