package inspect

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/sniff"
)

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
	var buf [2048]byte
	n, err := c.Conn.Read(buf[:])
	c.ahead = append(c.ahead, buf[:n]...)
	return err
}

// identify reads until the kind is known or the deadline passes. It fails if the
// client has left without a word.
func (c *peekedConn) identify(deadline time.Time) (sniff.Kind, error) {
	if err := c.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	kind, err := c.readOn()
	return kind, errors.Join(err, c.SetReadDeadline(time.Time{}))
}

func (c *peekedConn) readOn() (sniff.Kind, error) {
	for {
		if kind := sniff.Of(c.ahead); kind != sniff.Undecided {
			return kind, nil
		}
		switch err := c.readAhead(); {
		case err == nil:
		case errors.Is(err, os.ErrDeadlineExceeded):
			return sniff.Undecided, nil
		case len(c.ahead) > 0:
			return sniff.Opaque, nil
		default:
			return 0, err
		}
	}
}

// identifyOrGreet is identify for a host where any protocol may pass. If the server
// turns out to speak first, as MySQL and SMTP do, it returns that connection.
func identifyOrGreet(ctx context.Context, client *peekedConn, dial Dial) (sniff.Kind, net.Conn, error) {
	kind, err := client.identify(time.Now().Add(greetingDelay))
	if err == nil && kind == sniff.Undecided && len(client.ahead) == 0 {
		var server net.Conn
		if server, err = awaitFirstWord(ctx, client, dial); server != nil {
			return sniff.Opaque, server, nil
		} else if err == nil {
			kind, err = client.identify(time.Now().Add(greetingDelay))
		}
	}
	if err != nil || kind != sniff.Undecided {
		return kind, nil, err
	}
	if sniff.StartsRecord(client.ahead[0]) {
		kind, err = client.identify(time.Time{})
		return kind, nil, err
	}
	// A word with no line end, such as ZooKeeper's "ruok", may be waiting for its answer.
	return sniff.Opaque, nil, nil
}

// awaitFirstWord dials the server, and returns it if it speaks before the client does.
func awaitFirstWord(ctx context.Context, client *peekedConn, dial Dial) (net.Conn, error) {
	conn, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	server := &peekedConn{Conn: conn}
	listened := make(chan struct{})
	go func() {
		defer close(listened)
		_ = server.readAhead()                 // an end is news for the client too
		_ = client.SetReadDeadline(time.Now()) // fails only on a closed connection, whose read ends too
	}()
	for err == nil && len(client.ahead) == 0 {
		err = client.readAhead()
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		server.Close()
		<-listened
		return nil, err
	}
	<-listened
	if err := client.SetReadDeadline(time.Time{}); err != nil {
		server.Close()
		return nil, err
	}
	return server, nil
}
