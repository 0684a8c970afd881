//go:build linux

package tcp

import (
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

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
	mu     sync.Mutex
	passed map[netip.AddrPort]time.Time
	ports  map[netip.AddrPort]uint16
}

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

// lane returns where to connect for a destination that has just been reached, or nil.
func (g *Gateway) lane(to netip.AddrPort) unix.Sockaddr {
	if isLocal(to.Addr()) {
		return nil // programs poll these, and need the real answer
	}
	ls := &g.lanes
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
		g.cfg.Send(protocol.Event{Gateway: &protocol.Gateway{Direct: to.String()}}, l.fd)
		unix.Close(l.fd)
		if ls.ports == nil {
			ls.ports = map[netip.AddrPort]uint16{}
		}
		port, ls.ports[to] = l.port, l.port
	}
	return loopback(to.Addr().Is6(), isPure6(to.Addr()), port)
}
