package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
)

// Publish listens on the host's loopback for a server inside; see engine.Router.
func (p *Proxy) Publish(port uint16, dial func() (net.Conn, error)) (withdraw func(), err error) {
	if p.hasParentAt(port) {
		return nil, errors.New("on the host it is the parent proxy's; choose another port")
	}
	listeners, err := listenOnLoopback(port)
	if err != nil {
		return nil, err
	}
	unmark, err := p.markPublished(port)
	if err != nil {
		p.notice(fmt.Sprintf("other commands cannot reach port %d: %v", port, err))
	}
	leave := p.listening.join()
	end := sync.OnceFunc(func() {
		unmark() // first: once the port is free, any program of the host's may take it
		for _, l := range listeners {
			_ = l.Close()
		}
		leave()
	})
	for _, l := range listeners {
		go func() { _ = p.accept(l, false, func(c *client) { p.servePublished(c.Conn, dial) }) }() // until end closes l
	}
	unwatch := context.AfterFunc(p.running, end)
	return func() {
		unwatch()
		end()
	}, nil
}

// Publishes implements engine.Router.
func (p *Proxy) Publishes() bool { return p.currentRules().publishes }

var errTaken = errors.New("another program already has it on the host; stop that one, or choose another port")

// Taken implements engine.Router. Only a try gives the kernel's own answer.
func (p *Proxy) Taken(port uint16) bool {
	listeners, err := listenOnLoopback(port)
	for _, l := range listeners {
		_ = l.Close()
	}
	return errors.Is(err, errTaken)
}

// listenOnLoopback takes the port in both families, since "localhost" means either.
func listenOnLoopback(port uint16) (listeners []net.Listener, err error) {
	for _, addr := range [...]netip.Addr{loopback4(), netip.IPv6Loopback()} {
		l, err := net.Listen("tcp", netip.AddrPortFrom(addr, port).String())
		switch {
		case err == nil:
			listeners = append(listeners, l)
			continue
		case addr.Is6() && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)):
			continue
		case errors.Is(err, syscall.EADDRINUSE):
			err = errTaken
		default:
			err = errors.New(cause(err))
		}
		for _, l := range listeners {
			_ = l.Close()
		}
		return nil, err
	}
	return listeners, nil
}

func (p *Proxy) servePublished(visitor net.Conn, dial func() (net.Conn, error)) {
	if revoked := p.cfg.Refresh != nil && !p.Publishes(); revoked {
		reset(visitor)
		return
	}
	server, err := dial()
	if err != nil {
		reset(visitor)
		return
	}
	defer server.Close()
	p.relay(server, visitor, p.sending.join(), func() error { return p.copy(visitor, server, toTheEnd) })
}

func (p *Proxy) mark(port uint16) string {
	return filepath.Join(p.cfg.Published, strconv.Itoa(int(port)))
}

// markPublished tells the project's other sandboxes of a port by a locked file.
// The lock ends with this process, so a crash opens nothing.
func (p *Proxy) markPublished(port uint16) (unmark func(), err error) {
	if p.cfg.Published == "" {
		return func() {}, nil
	}
	if err := os.MkdirAll(p.cfg.Published, 0o700); err != nil {
		return func() {}, err
	}
	held, err := lease.Take(p.mark(port), os.O_RDWR|os.O_CREATE, lease.Sole)
	if err != nil {
		return func() {}, err
	}
	return func() {
		_ = os.Remove(held.Name()) // unheld, it marks nothing
		held.Release()
	}, nil
}

// isPublished reports whether one of the project's sandboxes has port on the host.
func (p *Proxy) isPublished(port uint16) bool {
	return p.cfg.Published != "" && lease.Held(p.mark(port))
}

// hostListens reports whether anything may be listening on a port of the host,
// without connecting to it.
func hostListens(port uint16) bool {
	local, listening := fmt.Sprintf(":%04X ", port), ":0000 0A "
	for i, table := range [...]string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, err := os.ReadFile(table)
		if err != nil && i == 0 {
			return true
		}
		for line := range strings.Lines(string(text)) {
			if strings.Contains(line, local) && strings.Contains(line, listening) {
				return true
			}
		}
	}
	return false
}
