//go:build linux

// Package hostnet confines a command that shares the host's network namespace.
//
// Landlock's port rules ignore addresses and miss MPTCP, so init makes every
// socket, connection and listener itself, and no call that could reach the
// network is ever let continue. The command gets TCP on loopback and Unix
// streams: to the proxy, to what is listed, and to its own listeners.
package hostnet

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/unixsock"
)

// Config says what may be reached.
type Config struct {
	Network   policy.Network
	ProxyPort uint16
	Private   []string // see unixsock.Config
	Deny      func(tid int, d report.Denial)
}

type broker struct {
	Config
	hosts   func() *policy.Hosts
	local   *unixsock.Shared
	sockets sockets
}

// Register adds the handlers to server and returns the rules for them.
func Register(server *notify.Server, c Config) []seccomp.Rule {
	b := &broker{Config: c}
	b.local = unixsock.NewShared(unixsock.Config{Network: c.Network, Private: c.Private, Deny: c.Deny}, b.sockets.isListening)
	b.hosts = sync.OnceValue(func() *policy.Hosts { return policy.NewHosts(c.Network) })
	server.Handle(unix.SYS_SOCKET, b.sockets.create)
	server.Handle(unix.SYS_CONNECT, b.connect)
	server.Handle(unix.SYS_BIND, b.bind)
	server.Handle(unix.SYS_LISTEN, b.listen)

	const kindMask = 0xf
	rule := func(call uintptr, action seccomp.Action, why string, when ...seccomp.Cond) seccomp.Rule {
		return seccomp.Rule{Call: call, When: when, Action: action, Why: why}
	}
	refused, local := seccomp.Errno(unix.EACCES), seccomp.Equal(0, unix.AF_UNIX)
	stream, packets := seccomp.Masked(1, kindMask, unix.SOCK_STREAM), seccomp.Masked(1, kindMask, unix.SOCK_SEQPACKET)
	rules := []seccomp.Rule{
		rule(unix.SYS_SOCKET, seccomp.Allow, "lists the interfaces", seccomp.Equal(0, unix.AF_NETLINK), seccomp.Equal(2, unix.NETLINK_ROUTE)),
		rule(unix.SYS_SOCKET, seccomp.Notify, "sends only where it is connected", local, packets),
		rule(unix.SYS_SOCKET, seccomp.Notify, "TCP or a Unix stream", stream, seccomp.Equal(2, 0)),
		rule(unix.SYS_SOCKET, seccomp.Notify, "TCP", stream, seccomp.Equal(2, unix.IPPROTO_TCP)),
		rule(unix.SYS_SOCKET, seccomp.Errno(unix.EPROTONOSUPPORT), "MPTCP and SCTP, from which programs fall back", stream),
		rule(unix.SYS_SOCKET, refused, "could send to any address"),
		rule(unix.SYS_SOCKETPAIR, seccomp.Allow, "stays connected", stream),
		rule(unix.SYS_SOCKETPAIR, seccomp.Allow, "stays connected", packets),
		rule(unix.SYS_SOCKETPAIR, refused, "could send to any address"),
	}
	for call, flags := range map[uintptr]int{unix.SYS_SENDTO: 3, unix.SYS_SENDMSG: 2, unix.SYS_SENDMMSG: 3} {
		rules = append(rules, rule(call, seccomp.Errno(unix.EOPNOTSUPP), "connects as it sends", seccomp.AnyBit(flags, unix.MSG_FASTOPEN)))
	}
	for _, option := range [...][2]uint32{
		{unix.IPPROTO_IP, unix.IP_OPTIONS}, {unix.IPPROTO_IPV6, unix.IPV6_RTHDR}, {unix.IPPROTO_IPV6, unix.IPV6_2292PKTOPTIONS},
		{unix.SOL_SOCKET, unix.SO_BINDTODEVICE}, {unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX},
	} {
		rules = append(rules, rule(unix.SYS_SETSOCKOPT, seccomp.Errno(unix.EPERM), "routes a loopback connection through another host",
			seccomp.Equal(1, option[0]), seccomp.Equal(2, option[1])))
	}
	for _, call := range [...]uintptr{unix.SYS_CONNECT, unix.SYS_BIND, unix.SYS_LISTEN} {
		rules = append(rules, rule(call, seccomp.Notify, "init makes it"))
	}
	return rules
}
