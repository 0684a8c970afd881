//go:build linux

package tcp

import (
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// Bind handles a bind call. Where ports are published, one that is taken on the
// host is taken here too. A dev server then moves on to the next one, and does
// not print an address at which the user would find another program.
func (g *Gateway) Bind(c *notify.Call) notify.Reply {
	if !g.publishes.Load() {
		return notify.Continue()
	}
	at, ok := readAddress(c)
	addr := at.Addr().Unmap()
	isLocalhost := addr.IsUnspecified() || addr == netip.IPv6Loopback() || addr == netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if !ok || at.Port() == 0 || !isLocalhost {
		return notify.Continue()
	}
	socket, err := c.Dup(c.Int(0))
	if err != nil {
		return notify.Continue()
	}
	defer unix.Close(socket)
	if !isTCP(protocolOf(socket)) {
		return notify.Continue()
	}
	return notify.Later(func(c *notify.Call) notify.Reply {
		taken := g.takenOnHost(c, at.Port())
		if taken && g.cfg.Siblings {
			// Another sandbox of the session may be about to notice that its server has gone.
			time.Sleep(2 * closeCheck * time.Millisecond)
			taken = !g.isInside(at) && g.takenOnHost(c, at.Port())
		}
		if !taken {
			return notify.Continue()
		}
		// No tool inside would show what has the port.
		g.cfg.Deny(c.TID, report.ForTakenPort(at.Port()))
		return notify.Fail(unix.EADDRINUSE)
	})
}

// takenOnHost reports whether a program other than this sandbox has a port there.
func (g *Gateway) takenOnHost(c *notify.Call, port uint16) bool {
	g.publishing.Lock()
	defer g.publishing.Unlock()
	if g.published[port] {
		return false
	}
	line, err := g.open(g.cfg.CommandOf(c.TID), protocol.Gateway{Bind: port})
	if err != nil {
		return false // listen says why the port stays inside
	}
	defer unix.Close(line)
	errno, _, err := protocol.ReceiveWord(line)
	return err == nil && errno == unix.EADDRINUSE
}
