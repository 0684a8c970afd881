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
	dial := func(ctx context.Context) (net.Conn, error) { return p.dial(ctx, t, via) }
	if p.inspects(t) {
		if c.begin(ready) {
			c.delivered()
			p.cfg.Inspect.Tunnel(p.alive, &c.stream, t, dial)
		}
		return nil
	}
	server, err := dial(p.alive)
	if err != nil {
		return err
	}
	defer server.Close()
	sent := p.sending.join()
	defer sent()
	c.delivered()
	if c.begin(ready) {
		p.relay(c.Conn, server, sent, func() error {
			return (&screen{proxy: p, client: &c.stream, server: server, target: t}).run()
		})
	}
	return nil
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
