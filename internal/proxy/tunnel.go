package proxy

import (
	"context"
	"net"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// tunnel joins c to the destination it asked for, and sends it ready once the
// way is open. An error means that nothing has been sent to c.
func (p *Proxy) tunnel(c *client, hostport string, via protocol, ready []byte) error {
	t, err := p.approve(hostport)
	if err != nil {
		return err
	}
	var server net.Conn
	if !p.inspects(t) {
		if server, err = p.dial(p.alive, t, via); err != nil {
			return err
		}
		defer server.Close()
	}
	sent := p.sending.join()
	defer sent()
	c.delivered()
	if c.begin(ready) {
		p.carry(&c.stream, server, t, via, sent)
	}
	return nil
}

// carry serves an open tunnel, whose server is nil if it is to be inspected.
func (p *Proxy) carry(client *stream, server net.Conn, t policy.Target, via protocol, sent func()) {
	if server == nil {
		sent()
		p.cfg.Inspect.Tunnel(p.alive, client, t, func(ctx context.Context) (net.Conn, error) { return p.dial(ctx, t, via) })
		return
	}
	p.relay(client.Conn, server, sent, (&screen{proxy: p, client: client, server: server, target: t}).run)
}

func (p *Proxy) inspects(t policy.Target) bool {
	return p.cfg.Inspect.Wants != nil && p.cfg.Inspect.Wants(t)
}

// begin ends the handshake.
func (c *client) begin(ready []byte) bool {
	if len(ready) > 0 {
		if _, err := c.Write(ready); err != nil {
			return false
		}
	}
	return c.SetReadDeadline(time.Time{}) == nil
}
