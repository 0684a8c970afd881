package proxy

import (
	"maps"
	"net"
	"sync"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Refresh asks Config.Refresh now, and not only before the next decision.
func (p *Proxy) Refresh() { p.currentRules() }

// upstreams remembers where each connection to a server leads, so that it can be cut
// when that host is no longer approved.
type upstreams struct {
	mu      sync.Mutex
	targets map[net.Conn]policy.Target
	sweepAt int
}

func (u *upstreams) add(conn net.Conn, t policy.Target) {
	u.mu.Lock()
	defer u.mu.Unlock()
	// Splicing needs the bare connection, so no wrapper can report its Close.
	if len(u.targets) >= u.sweepAt {
		maps.DeleteFunc(u.targets, func(conn net.Conn, _ policy.Target) bool { return isClosed(conn) })
		u.sweepAt = 2*len(u.targets) + 16
	}
	if u.targets == nil {
		u.targets = map[net.Conn]policy.Target{}
	}
	u.targets[conn] = t
}

func isClosed(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		_, err := conn.Write(nil)
		return err != nil
	}
	raw, err := socket.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

// cutRefused closes the connections that the present rules would not let be made.
func (p *Proxy) cutRefused() {
	rules := p.rules.Load()
	p.upstreams.mu.Lock()
	defer p.upstreams.mu.Unlock()
	for conn, t := range p.upstreams.targets {
		refusal, askable := rules.judge(t)
		if refusal == nil || askable && p.questions.approved(t.Host) {
			continue
		}
		if delete(p.upstreams.targets, conn); conn.Close() == nil {
			p.notice("cut the connection to " + t.String() + ", which is no longer approved")
		}
	}
}

// approved reports whether the user has said yes to a host.
func (qs *questions) approved(host string) bool {
	qs.mu.Lock()
	q := qs.byHost[host]
	qs.mu.Unlock()
	if q == nil {
		return false
	}
	select {
	case <-q.answered:
		return q.approved
	default:
		return false
	}
}
