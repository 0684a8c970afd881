//go:build linux

package inside

import (
	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/linux/inside/gateway"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/inside/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/seccomp"
)

// route starts the gateway, if the run has one. It returns the rules that stop
// its calls, and the handler that gets the first look at each connect.
func (s *sandbox) route(server *notify.Server) (rules []seccomp.Rule, connect func(*notify.Call) (notify.Reply, bool)) {
	if !s.plan.Gateway {
		s.offerLocalPorts()
		return nil, nil
	}
	config := gateway.Config{ProxyPort: plan.ProxyPort, StubPort: dnsPort, Publish: s.plan.Network.LocalBinding.Value, Send: s.send}
	if s.plan.Engine == plan.Bubblewrap {
		config.StubPort = highDNSPort
	}
	g := gateway.New(config)
	server.Handle(unix.SYS_LISTEN, g.Listen)
	// Where init makes every connection, that handler takes this one's place.
	server.Handle(unix.SYS_CONNECT, func(c *notify.Call) notify.Reply {
		if reply, handled := g.Connect(c); handled {
			return reply
		}
		return notify.Continue()
	})
	return []seccomp.Rule{
		{Call: unix.SYS_CONNECT, Action: seccomp.Notify, Why: "may be meant for the proxy"},
		{Call: unix.SYS_LISTEN, Action: seccomp.Notify, Why: "makes a port the sandbox's own"},
	}, g.Connect
}
