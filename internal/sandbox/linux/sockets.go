//go:build linux

package linux

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// revealSockets returns p with each listed socket readable, and nothing beside
// it. Agents keep theirs next to the keys, in ~/.ssh and ~/.gnupg.
func revealSockets(p *policy.Policy) *policy.Policy {
	revealed := *p
	revealed.Files.AllowRead = slices.Clip(p.Files.AllowRead)
	for _, rule := range p.Network.UnixSockets {
		for _, name := range socketsUnder(rule) {
			revealed.Files.AllowRead = append(revealed.Files.AllowRead, policy.PathRule{Base: name, Source: rule.Source})
		}
	}
	return &revealed
}

// socketsUnder returns the sockets that a rule names, or that lie directly in its folder.
func socketsUnder(rule policy.PathRule) (sockets []string) {
	info, err := os.Lstat(rule.Base)
	if err != nil || !path.IsAbs(rule.Base) {
		return nil
	}
	if info.Mode().Type() == fs.ModeSocket && rule.Glob == "" {
		return []string{rule.Base}
	}
	pattern := rule.Glob
	if pattern == "" {
		pattern = "*"
	}
	// What cannot be listed stays hidden.
	_ = doublestar.GlobWalk(os.DirFS(rule.Base), pattern, func(name string, entry fs.DirEntry) error {
		if entry.Type() == fs.ModeSocket {
			sockets = append(sockets, path.Join(rule.Base, name))
		}
		return nil
	}, doublestar.WithNoFollow())
	return sockets
}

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
