//go:build linux

package tcp

import (
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

const (
	laneTime = time.Second // from the last time that the supervisor said yes
	maxLanes = 64          // a lane keeps its port for good
	maxSeen  = 1024
)

// lanes spare a busy destination the conversation with the supervisor. A lane is
// a listener that the supervisor serves itself, for one destination. It still
// judges each connection, but can refuse one only by a reset.
type lanes struct {
	command protocol.CommandID
	send    func(e protocol.Event, fds ...int)

	mu     sync.Mutex
	passed map[netip.AddrPort]time.Time
	ports  map[netip.AddrPort]uint16
}

// lanesOf returns the lanes of the caller's command, whose proxy serves them.
func (g *Gateway) lanesOf(c *notify.Call) *lanes {
	id := g.cfg.CommandOf(c.TID)
	ls, _ := g.lanes.LoadOrStore(id, &lanes{command: id, send: g.cfg.Send})
	return ls.(*lanes)
}

// Forget drops what was kept for a command that has no process left.
func (g *Gateway) Forget(id protocol.CommandID) { g.lanes.Delete(id) }

// note records whether the supervisor let a connection through.
func (ls *lanes) note(to netip.AddrPort, passed bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if !passed {
		delete(ls.passed, to)
		return
	}
	if ls.passed == nil || len(ls.passed) == maxSeen {
		ls.passed = map[netip.AddrPort]time.Time{}
	}
	ls.passed[to] = time.Now()
}

// find returns where to connect for a destination that has just been reached, or nil.
func (ls *lanes) find(to netip.AddrPort) unix.Sockaddr {
	if isLocal(to.Addr()) {
		return nil // programs poll these, and need the real answer
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if at, ok := ls.passed[to]; !ok || time.Since(at) > laneTime {
		return nil
	}
	port, open := ls.ports[to]
	if !open {
		var l landing
		if len(ls.ports) == maxLanes || l.listen(isPure6(to.Addr())) != nil {
			return nil
		}
		ls.send(protocol.Event{Command: ls.command, Gateway: &protocol.Gateway{Direct: to.String()}}, l.fd)
		unix.Close(l.fd)
		if ls.ports == nil {
			ls.ports = map[netip.AddrPort]uint16{}
		}
		port, ls.ports[to] = l.port, l.port
	}
	return loopback(to.Addr().Is6(), isPure6(to.Addr()), port)
}
