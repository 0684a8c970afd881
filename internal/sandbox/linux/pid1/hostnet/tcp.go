//go:build linux

package hostnet

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// parseInternet reads a struct sockaddr_in or sockaddr_in6 of the given family.
// The unspecified address becomes loopback.
func parseInternet(raw []byte, family int) (netip.AddrPort, error) {
	const shortestInet6 = 24
	var addr netip.Addr
	switch {
	case len(raw) < unix.SizeofSockaddrInet4 || family == unix.AF_INET6 && len(raw) < shortestInet6:
		return netip.AddrPort{}, unix.EINVAL
	case int(binary.NativeEndian.Uint16(raw)) != family:
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	case family == unix.AF_INET:
		addr = netip.AddrFrom4([4]byte(raw[4:8]))
	default:
		addr = netip.AddrFrom16([16]byte(raw[8:24])).Unmap()
	}
	if addr == netip.IPv4Unspecified() {
		addr = loopback4()
	} else if addr.IsUnspecified() {
		addr = netip.IPv6Loopback()
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(raw[2:])), nil
}

func loopback4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func sockaddr(to netip.AddrPort, family int) unix.Sockaddr {
	if family == unix.AF_INET {
		return &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	return &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}
}

// mayReach decides about a TCP connection, and reports a refusal.
func (b *broker) mayReach(tid int, to netip.AddrPort) error {
	d := report.Denial{Kind: report.KindConnect, Target: to.String(), Source: policy.ScopeBuiltIn.String()}
	if !to.Addr().IsLoopback() {
		d.Cause, d.Rule = report.CauseUnsupported, "the landlock engine reaches other hosts only through the proxy"
		d.Remedy = report.Advise("have the program use $HTTPS_PROXY")
		b.Deny(tid, d)
		return unix.ENETUNREACH
	}
	local := policy.Target{Host: policy.Localhost, Port: to.Port()}
	if to == netip.AddrPortFrom(loopback4(), b.ProxyPort) {
		return nil
	}
	if isLocalhost := to.Addr() == loopback4() || to.Addr().Is6(); isLocalhost && b.hosts().Decide(local).Standing == policy.HostAllowed {
		return nil
	}
	own, foreign, err := b.listenersOn(to.Port())
	if err != nil || own && !foreign {
		return err
	}
	if foreign {
		d.Cause, d.Rule = report.CauseUnlisted, "a port of the host that is not in network.allowLocalPorts"
		d.Target, d.Remedy = local.String(), report.Allow(report.GrantHost, local.String())
		b.Deny(tid, d)
	}
	return unix.ECONNREFUSED
}

// listenersOn says whether the command listens on a port, and whether others do.
func (b *broker) listenersOn(port uint16) (own, foreign bool, err error) {
	const localField, stateField, inodeField, listening = 1, 3, 9, "0A"
	suffix := fmt.Sprintf(":%04X", port)
	for _, table := range [...]string{"/proc/net/tcp", "/proc/net/tcp6"} {
		f, err := os.Open(table)
		if os.IsNotExist(err) {
			continue
		} else if err != nil {
			return false, false, err
		}
		lines := bufio.NewScanner(f)
		for lines.Scan(); lines.Scan(); {
			fields := strings.Fields(lines.Text())
			if len(fields) <= inodeField || fields[stateField] != listening {
				break // the listeners come first
			}
			if strings.HasSuffix(fields[localField], suffix) {
				inode, _ := strconv.ParseUint(fields[inodeField], 10, 64) // zero is nobody's
				ours := b.sockets.isListening(inode)
				own, foreign = own || ours, foreign || !ours
			}
		}
		if f.Close(); lines.Err() != nil {
			return false, false, lines.Err()
		}
	}
	return own, foreign, nil
}

// boundToLoopback reports whether a TCP socket has a port, on loopback only.
func boundToLoopback(fd int) bool {
	switch name, _ := unix.Getsockname(fd); name := name.(type) {
	case *unix.SockaddrInet4:
		return name.Port != 0 && netip.AddrFrom4(name.Addr).IsLoopback()
	case *unix.SockaddrInet6:
		return name.Port != 0 && netip.AddrFrom16(name.Addr).Unmap().IsLoopback()
	}
	return false
}
