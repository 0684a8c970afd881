//go:build linux

package linux

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// connectAbstract connects to a listed abstract socket of the host's. The socket
// belongs to the host's network namespace, so it has to be of a kind that can
// never be pointed elsewhere.
func (p *process) connectAbstract(name string, kind int) (int, error) {
	listed := p.spec.Policy.Network.SocketMatcher()(name)
	if !listed || kind != unix.SOCK_STREAM && kind != unix.SOCK_SEQPACKET {
		if table, _ := os.ReadFile("/proc/net/unix"); strings.Contains(string(table), " "+name+"\n") {
			d := report.ForSocket(name)
			if listed {
				d.Cause, d.Rule, d.Remedy = report.CauseUnsupported, "the host's abstract datagram sockets cannot be allowed", report.Remedy{}
			}
			p.spec.Deny(d)
		}
		return -1, unix.ECONNREFUSED
	}
	fd, err := unix.Socket(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return -1, err
	}
	if err := unix.Connect(fd, &unix.SockaddrUnix{Name: name}); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}
