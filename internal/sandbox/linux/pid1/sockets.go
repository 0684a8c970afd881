//go:build linux

package pid1

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/tcp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/unixsock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// socketRules starts the gateway and the broker of Unix sockets, and returns the
// rules that lead to them, or those that have to do without.
func (s *sandbox) socketRules(server *notify.Server) []seccomp.Rule {
	p := s.plan
	// Neither a read-only mount nor a network namespace stops a connection to a socket file.
	enforce := p.ABI < landlock.ABIResolveUnix && !p.Network.AllUnixSockets.Value
	if !p.Gateway {
		s.offerLocalPorts()
		if enforce {
			return socketRefusals()
		}
		return nil
	}
	config := tcp.Config{
		ProxyPort: plan.ProxyPort, StubPort: dnsPort, Publish: p.Network.LocalBinding.Value, Lasting: p.Lasting, Siblings: p.Kept,
		Send: s.send, Deny: s.deny, Notice: s.notice, CommandOf: func(tid int) protocol.CommandID { return s.commandOf(tid).ID },
	}
	if p.Engine == plan.Bubblewrap {
		config.StubPort = highDNSPort
	}
	g := tcp.New(config)
	s.forget, s.publishAll = append(s.forget, g.Forget), g.PublishAll
	server.Handle(unix.SYS_LISTEN, g.Listen)
	rules := append(unixsock.Register(server, unixsock.Config{
		Network: p.Network, Enforce: enforce, Siblings: p.Kept, Private: p.Landlock.Native,
		Internet: g.Connect, Abstract: g.Abstract, Deny: s.deny,
	}), seccomp.Rule{Call: unix.SYS_LISTEN, Action: seccomp.Notify, Why: "makes a port the sandbox's own"})
	server.Handle(unix.SYS_BIND, func(c *notify.Call) notify.Reply {
		if path := unixsock.ReadOnlyPath(c); path != "" {
			d := report.ForPath(report.KindWrite, path, p.Home, policy.Verdict{Cause: policy.CauseOutside})
			// A socket cannot be made beforehand, so it takes the folder.
			d.Remedy = report.ForPath(report.KindWrite, policy.Parent(path), p.Home, policy.Verdict{Cause: policy.CauseOutside}).Remedy
			s.deny(c.TID, d)
		}
		return g.Bind(c)
	})
	// The C library binds a netlink socket in each name look-up.
	notNetlink := []seccomp.Cond{seccomp.NotEqual(2, unix.SizeofSockaddrNetlink)}
	return append(rules, seccomp.Rule{Call: unix.SYS_BIND, When: notNetlink, Action: seccomp.Notify, Why: "the host may have the port, or the folder be read-only"})
}

func socketRefusals() []seccomp.Rule {
	const kind = unixsock.KindMask
	return []seccomp.Rule{
		refuse(unix.SYS_SOCKET, unix.EACCES, "could connect to a host socket", seccomp.Equal(0, unix.AF_UNIX)),
		refuse(unix.SYS_SOCKETPAIR, unix.EACCES, "can send to any address", seccomp.Masked(1, kind, unix.SOCK_DGRAM)),
		refuse(unix.SYS_SOCKETPAIR, unix.EACCES, "is a datagram socket by another name", seccomp.Masked(1, kind, unix.SOCK_RAW)),
	}
}

// vetSocket refuses an inherited socket that could be pointed elsewhere, since it
// belongs to the host's network namespace. Even a connected TCP socket can be.
func vetSocket(fd int) error {
	family, familyErr := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	kind, kindErr := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	if err := errors.Join(familyErr, kindErr); err != nil {
		return err
	}
	if _, err := unix.Getpeername(fd); err != nil || family != unix.AF_UNIX || kind == unix.SOCK_DGRAM {
		return errors.New("it is a socket that could be pointed at any address of the host's; put a pipe in between, as with cat")
	}
	return nil
}
