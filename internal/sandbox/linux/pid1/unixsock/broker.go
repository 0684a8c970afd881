//go:build linux

package unixsock

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// Config says what a Broker allows.
type Config struct {
	Network policy.Network

	// Enforce is set where nothing else refuses the host's sockets.
	Enforce bool

	// Siblings is set where other sandboxes share the network namespace. Landlock
	// would take their sockets for the host's.
	Siblings bool

	// Private lists folders whose sockets count as made inside, on a kernel that
	// cannot list a namespace's sockets.
	Private []string

	// Internet gets the first look at a connection to any other kind of address.
	// If it returns true it has answered the call, and not by letting it continue.
	Internet func(*notify.Call) (notify.Reply, bool)

	// Abstract asks the supervisor for a connection to the host's abstract socket.
	Abstract func(c *notify.Call, name string, kind int) (fd int, err error)

	Deny func(tid int, d report.Denial)
}

// Broker answers the command's socket calls.
type Broker struct {
	Config
	listed    func(path string) bool
	datagrams datagramMode
	owns      func(inode uint64) bool // see Shared
}

// Register adds a broker's handlers to server and returns the rules for them.
func Register(server *notify.Server, c Config) []seccomp.Rule {
	b := &Broker{Config: c, listed: c.Network.SocketMatcher()}
	stop := func(call uintptr, handler notify.Handler, why string, when ...seccomp.Cond) seccomp.Rule {
		server.Handle(call, handler)
		return seccomp.Rule{Call: call, When: when, Action: seccomp.Notify, Why: why}
	}
	rules := []seccomp.Rule{stop(unix.SYS_CONNECT, b.connect, "may name a host socket")}
	if !c.Enforce {
		return rules
	}
	const why = "a datagram may be sent to any address"
	for _, call := range [...]uintptr{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR} {
		for _, kind := range [...]uint32{unix.SOCK_DGRAM, unix.SOCK_RAW} { // for Unix sockets the two are one
			rules = append(rules, stop(call, b.admitDatagrams, why, seccomp.Equal(0, unix.AF_UNIX), seccomp.Masked(1, KindMask, kind)))
		}
	}
	upperHalf := seccomp.NotEqual(4, 0)
	upperHalf.High = true
	return append(rules,
		stop(unix.SYS_SENDTO, b.send, why, seccomp.NotEqual(4, 0)), stop(unix.SYS_SENDTO, b.send, why, upperHalf),
		stop(unix.SYS_SENDMSG, b.send, why), stop(unix.SYS_SENDMMSG, b.send, why))
}

// KindMask leaves a socket's type without its flags.
const KindMask = 0xf

// refuse reports a host socket.
func (b *Broker) refuse(c *notify.Call, path string) error {
	if !isNameService(path) {
		b.Deny(c.TID, explain(path))
	}
	return unix.EACCES
}

func explain(path string) report.Denial {
	d := report.ForSocket(path)
	if _, err := listBound(); err != nil {
		d.Rule = "not listed, and without the kernel's unix_diag module only sockets in $TMPDIR count as made inside"
		d.Remedy.Advice = "if it was made inside, sudo modprobe unix_diag; if not, " + d.Remedy.Advice
	}
	return d
}

// isNameService reports a socket that the C library tries in passing, and does
// without. Advice to allow one would let name lookups leave.
func isNameService(path string) bool {
	return slices.ContainsFunc([]string{"/nscd/", "/sss/", "/samba/", "/systemd/userdb/", "/systemd/resolve/", "/avahi-daemon/"},
		func(dir string) bool { return strings.Contains(path, dir) })
}
