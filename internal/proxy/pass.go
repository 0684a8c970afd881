package proxy

import (
	"net"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Pass relays a tunnel to t that Inspect.Tunnel has taken and will not read,
// with the same checks as on any other.
func (p *Proxy) Pass(client, server net.Conn, t policy.Target) {
	s := &screen{proxy: p, client: &stream{Conn: client}, server: server, target: t}
	p.relay(client, server, p.sending.join(), s.run)
}
