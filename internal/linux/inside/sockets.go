//go:build linux

package inside

import (
	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/linux/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/seccomp"
)

// socketRules keeps the host's Unix sockets out of reach where Landlock cannot.
// Neither a read-only mount nor a network namespace stops a connection to one.
func (s *sandbox) socketRules() []seccomp.Rule {
	if s.plan.ABI >= landlock.ABIResolveUnix || s.plan.Network.AllUnixSockets.Value {
		return nil
	}
	const kind = 0xf // of the type, without its flags
	return []seccomp.Rule{
		refuse(unix.SYS_SOCKET, unix.EACCES, "could connect to a host socket", seccomp.Equal(0, unix.AF_UNIX)),
		refuse(unix.SYS_SOCKETPAIR, unix.EACCES, "can send to any address", seccomp.Masked(1, kind, unix.SOCK_DGRAM)),
		refuse(unix.SYS_SOCKETPAIR, unix.EACCES, "is a datagram socket by another name", seccomp.Masked(1, kind, unix.SOCK_RAW)),
	}
}
