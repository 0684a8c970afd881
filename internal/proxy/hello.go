package proxy

import (
	"crypto/tls"
	"errors"
	"net"
)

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
