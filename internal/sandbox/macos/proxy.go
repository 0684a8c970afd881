//go:build darwin || linux

package macos

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// serveProxy serves the proxy's port, which every user of this Mac can reach. A client
// has to give the password, unless its socket is found in the sandbox. That is the
// only way in for Java, which has no property for a proxy's password.
func (p *process) serveProxy(commandOf answerable) {
	var known []task
	for {
		conn, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			const untilDescriptorIsFree = 50 * time.Millisecond
			time.Sleep(untilDescriptorIsFree)
			continue
		}
		pid, token := p.holderOf(conn, known), ""
		if pid == 0 {
			known = walk(p.each).list()
			pid = p.holderOf(conn, known)
		}
		if pid == 0 {
			token = p.token
		}
		if spec := commandOf(pid); spec != nil {
			spec.Network.ServeConn(conn, token)
		} else {
			conn.Close()
		}
	}
}

// holderOf returns the member that has the other end of conn, or zero.
func (m members) holderOf(conn net.Conn, among []task) int {
	client, server := addressOf(conn.RemoteAddr()), addressOf(conn.LocalAddr())
	if client.Addr() != server.Addr() { // on another address, a stranger could have the same port
		return 0
	}
	end := tcpSocket{local: client.Port(), remote: server.Port()}
	for _, t := range among {
		if slices.Contains(m.sys.sockets(t.pid), end) && m.sys.inside(t.pid, m.tag) {
			return t.pid
		}
	}
	return 0
}

func addressOf(tcp net.Addr) netip.AddrPort { return netip.MustParseAddrPort(tcp.String()) }

// environment returns a command's variables, with those that lead to the proxy.
func (p *process) environment(spec *engine.Spec) []string {
	const java = "JAVA_TOOL_OPTIONS"
	addr := p.listener.Addr().String()
	options := project.Dirs{Env: slices.Concat(spec.Env, spec.Network.Env(addr, ""))}.Getenv(java)
	env := engine.MergeEnv(spec.Env, append(spec.Network.Env(addr, p.token),
		// A JVM would reach the proxy as ::ffff:127.0.0.1, which Seatbelt does not take for localhost.
		java+"="+strings.TrimSpace(options+" -Djava.net.preferIPv4Stack=true"),
		// mktemp, xcrun and Foundation ignore TMPDIR and ask confstr, which adds this suffix.
		"DIRHELPER_USER_DIR_SUFFIX="+spec.Policy.MacOS.UserDirSuffix,
	))
	if spec.Policy.Network.LocalBinding.Value {
		return env
	}
	// The command has no servers of its own, so loopback is the host's, and the
	// proxy explains a refusal better than the system log does.
	return slices.DeleteFunc(env, func(variable string) bool { return strings.HasPrefix(strings.ToUpper(variable), "NO_PROXY=") })
}
