//go:build linux

package tcp

import (
	"errors"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

const (
	maxPublished = 256 // each takes a thread

	// From here up the kernel picks ports for servers that do not care, as in tests.
	firstEphemeral = 32768
)

// Listen handles a listen call. For TCP it makes the call itself, since only
// afterwards is the port sure to be known.
func (g *Gateway) Listen(c *notify.Call) notify.Reply {
	socket, err := c.Dup(c.Int(0))
	if err != nil {
		return notify.Continue()
	}
	defer unix.Close(socket)
	if !isTCP(protocolOf(socket)) || !c.Valid() {
		return notify.Continue()
	}
	if err := unix.Listen(socket, c.Int(1)); err != nil {
		return notify.Fail(err)
	}
	command := g.cfg.CommandOf(c.TID)
	bound, err := localAddress(socket)
	if err == nil {
		err = g.listeners.add(socket, bound, command)
	}
	if err != nil {
		return notify.Fail(err)
	}
	if g.publishes.Load() {
		// The server may print its address as soon as the call returns.
		return notify.Later(func(*notify.Call) notify.Reply {
			g.publish(command, bound.Port())
			return notify.Return(0)
		})
	}
	g.cfg.Send(protocol.Event{Command: command, Private: true})
	if bound.Port() < firstEphemeral {
		g.cfg.Notice(c.TID, "port "+strconv.Itoa(int(bound.Port()))+" is open only inside this sandbox; to reach it from outside: "+report.Allow(report.GrantListen).String())
	}
	return notify.Return(0)
}

// PublishAll publishes the ports that are open now, and those opened from now on.
func (g *Gateway) PublishAll() {
	if g.publishes.Swap(true) {
		return
	}
	for port, command := range g.listeners.owners() {
		g.publish(command, port)
	}
}

// publish has the supervisor listen on the host. It explains a clash itself.
func (g *Gateway) publish(command protocol.CommandID, port uint16) {
	staysInside := func(why string) {
		g.cfg.Send(protocol.Event{Command: command, Notice: "port " + strconv.Itoa(int(port)) + " stays inside the sandbox" + why})
	}
	g.publishing.Lock()
	defer g.publishing.Unlock()
	if g.published[port] {
		return
	}
	if len(g.published) == maxPublished {
		staysInside(", which has " + strconv.Itoa(maxPublished) + " ports on the host already")
		return
	}
	line, err := g.open(command, protocol.Gateway{Publish: port})
	if err != nil {
		staysInside(": " + err.Error())
		return
	}
	if _, _, err := protocol.ReceiveWord(line); err != nil {
		unix.Close(line)
		return
	}
	if g.published == nil {
		g.published = map[uint16]bool{}
	}
	g.published[port] = true
	go g.servePublished(line, port)
}

// servePublished connects the host's clients until the port closes. No event
// tells of that, so it looks from time to time.
func (g *Gateway) servePublished(line int, port uint16) {
	defer unix.Close(line)
	for {
		asked := readable(line, closeCheck)
		addr, listening := g.listeners.find(port)
		if !listening && g.withdraw(line, port) {
			return
		}
		if !listening || !asked {
			continue
		}
		if _, _, err := protocol.ReceiveWord(line); err != nil {
			return // the supervisor is closing
		}
		fd := dialInside(netip.AddrPortFrom(addr, port))
		_ = protocol.SendWord(line, 0, fd) // a broken line shows at the next word
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// withdraw ends a publication, unless the server has just come back. It waits
// for the host's port to be free, which the next one would otherwise clash with.
func (g *Gateway) withdraw(line int, port uint16) bool {
	g.publishing.Lock()
	defer g.publishing.Unlock()
	if _, listening := g.listeners.find(port); listening {
		return false
	}
	_ = unix.Shutdown(line, unix.SHUT_WR)
	for err := error(nil); err == nil; {
		_, _, err = protocol.ReceiveWord(line)
	}
	delete(g.published, port)
	return true
}

// dialInside starts a connection to a server's bound address, or returns -1. The
// kernel takes an unspecified address for loopback.
func dialInside(to netip.AddrPort) int {
	fd, err := newSocket(to.Addr().Is6())
	if err != nil {
		return -1
	}
	if err := unix.Connect(fd, toSockaddr(to)); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		unix.Close(fd)
		return -1
	}
	return fd
}
