package inspect

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"time"
)

// protocol is what a client's first bytes show.
type protocol uint8

const (
	protocolNone   protocol = iota // it left without a word
	protocolSilent                 // it has said too little so far
	protocolTLS
	protocolHTTP // HTTP/1
	protocolOther
)

func classify(start []byte) protocol {
	const changeCipherSpec, applicationData, majorVersion, longestMethod = 20, 23, 3, 24
	// Any record counts, since servers skip some before the hello.
	if len(start) > 0 && changeCipherSpec <= start[0] && start[0] <= applicationData {
		switch {
		case len(start) == 1:
			return protocolSilent
		case start[1] == majorVersion:
			return protocolTLS
		}
		return protocolOther
	}
	method, target, _ := bytes.Cut(start, []byte(" "))
	switch {
	case len(method) > longestMethod || len(bytes.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-")) > 0:
		return protocolOther
	case len(target) == 0:
		return protocolSilent
	case len(method) > 0 && (target[0] == '/' || target[0] == 'h'):
		return protocolHTTP
	}
	return protocolOther
}

// peekedConn is a connection that gives back the bytes that were read ahead.
type peekedConn struct {
	net.Conn
	ahead []byte
}

func (c *peekedConn) Read(p []byte) (int, error) {
	if len(c.ahead) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.ahead)
	c.ahead = c.ahead[n:]
	return n, nil
}

// CloseWrite passes a half-close on.
func (c *peekedConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(conn interface{ Close() error }) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

func (c *peekedConn) readAhead() error {
	var buf [64]byte
	n, err := c.Conn.Read(buf[:])
	c.ahead = append(c.ahead, buf[:n]...)
	return err
}

func (c *peekedConn) sniff(deadline time.Time) protocol {
	if c.SetReadDeadline(deadline) != nil {
		return protocolNone
	}
	kind := c.sniffOn()
	if c.SetReadDeadline(time.Time{}) != nil {
		return protocolNone
	}
	return kind
}

func (c *peekedConn) sniffOn() protocol {
	for {
		if kind := classify(c.ahead); kind != protocolSilent {
			return kind
		}
		switch err := c.readAhead(); {
		case err == nil:
		case errors.Is(err, os.ErrDeadlineExceeded):
			return protocolSilent
		case len(c.ahead) > 0:
			return protocolOther
		default:
			return protocolNone
		}
	}
}

// sniffOrGreet is sniff for a host where any protocol may pass. If the server
// turns out to speak first, as MySQL and SMTP do, it returns that connection.
func sniffOrGreet(ctx context.Context, client *peekedConn, dial Dial) (protocol, net.Conn) {
	if kind := client.sniff(time.Now().Add(greetingDelay)); kind != protocolSilent {
		return kind, nil
	}
	conn, err := dial(ctx)
	if err != nil {
		return protocolNone, nil
	}
	server := &peekedConn{Conn: conn}
	listened := make(chan struct{})
	go func() {
		defer close(listened)
		_ = server.readAhead()                 // an end is news for the client too
		_ = client.SetReadDeadline(time.Now()) // fails only on a closed connection, whose read ends too
	}()
	kind := client.sniffOn()
	if kind != protocolSilent {
		server.Close()
	}
	<-listened
	if client.SetReadDeadline(time.Time{}) != nil {
		server.Close()
		return protocolNone, nil
	}
	if kind != protocolSilent {
		return kind, nil
	}
	return protocolOther, server
}
