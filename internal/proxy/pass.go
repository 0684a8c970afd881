package proxy

import (
	"net"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Pass relays a tunnel to t that Inspect.Tunnel has taken and will not read,
// with the same checks as on any other.
func (p *Proxy) Pass(client, server net.Conn, t policy.Target) {
	p.carry(&stream{Conn: client}, server, t, viaTunnel, p.sending.join())
}
