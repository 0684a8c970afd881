package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"
)

// acceptPause is how long to wait for a descriptor to come free.
const acceptPause = 50 * time.Millisecond

// Serve answers HTTP, CONNECT and SOCKS5 on l until Close, which closes l. It
// returns at once. A client must give the token as its password, unless the
// token is empty.
func (p *Proxy) Serve(l net.Listener, token string) {
	p.listen(l, false, func(c *client) {
		c.token = token
		p.handshake(c)
	})
}

// ServeConn is Serve for one client.
func (p *Proxy) ServeConn(conn net.Conn, token string) {
	p.admit(conn, false, func(c *client) {
		c.token = token
		p.handshake(c)
	})
}

// handshake tells the protocols apart by their first byte.
func (p *Proxy) handshake(c *client) {
	_ = c.SetReadDeadline(time.Now().Add(p.limits.handshake))
	switch {
	case c.need(1) != nil:
	case c.ahead[0] == socksVersion:
		p.serveSOCKS(c)
	default:
		p.serveHTTP(c)
	}
}

// pollable is a listener that can be woken and asked whether a client waits.
type pollable interface {
	syscall.Conn
	SetDeadline(time.Time) error
}

// listen runs serve for each client of l. An eager client believes itself
// connected from the start, so Close waits for it even while it is in the backlog.
func (p *Proxy) listen(l net.Listener, eager bool, serve func(*client)) {
	leave := p.listening.join()
	queue, drainable := l.(pollable)
	drainable = drainable && eager
	unwatch := context.AfterFunc(p.running, func() {
		if !drainable || queue.SetDeadline(time.Now()) != nil {
			_ = l.Close()
		}
	})
	go func() {
		defer leave()
		defer unwatch()
		defer l.Close()
		if errors.Is(p.accept(l, eager, serve), os.ErrDeadlineExceeded) && drainable {
			p.drainBacklog(l, queue, serve)
		}
	}()
}

// accept admits clients until l is closed or its deadline passes.
func (p *Proxy) accept(l net.Listener, eager bool, serve func(*client)) error {
	for {
		conn, err := l.Accept()
		switch {
		case err == nil:
			p.admit(conn, eager, serve)
		case errors.Is(err, net.ErrClosed) || p.running.Err() != nil:
			return err
		default:
			p.notice("the proxy cannot accept a connection: " + cause(err))
			time.Sleep(acceptPause)
		}
	}
}

func (p *Proxy) drainBacklog(l net.Listener, queue pollable, serve func(*client)) {
	raw, err := queue.SyscallConn()
	if err != nil || queue.SetDeadline(time.Now().Add(p.limits.drain)) != nil {
		return
	}
	for {
		waiting := false
		if raw.Control(func(fd uintptr) { waiting = readable(fd) }) != nil || !waiting {
			return
		}
		conn, err := l.Accept()
		if err != nil {
			return
		}
		p.admit(conn, true, serve)
	}
}

// enter counts a new connection until done is called, unless there are too many.
func (p *Proxy) enter() (done func(), ok bool) {
	if p.open.Add(1) > p.limits.connections {
		p.open.Add(-1)
		p.notice(fmt.Sprintf("refused a connection: a sandbox may hold %d at once", p.limits.connections))
		return nil, false
	}
	leave := p.serving.join()
	return func() {
		p.open.Add(-1)
		leave()
	}, true
}

func (p *Proxy) admit(conn net.Conn, eager bool, serve func(*client)) {
	done, ok := p.enter()
	if !ok {
		reset(conn)
		return
	}
	c := &client{stream: stream{Conn: conn, large: &p.largeHeads}, delivered: func() {}}
	if eager {
		c.delivered = p.sending.join()
	}
	go func() {
		defer done()
		defer c.delivered()
		defer c.release()
		defer conn.Close()
		defer context.AfterFunc(p.alive, func() { _ = conn.Close() })()
		serve(c)
	}()
}

// client is one connection from the sandbox.
type client struct {
	stream
	token     string // what it must present
	delivered func() // tells Close not to wait for it any longer
}
