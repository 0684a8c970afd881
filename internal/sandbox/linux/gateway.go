//go:build linux

package linux

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/netfiles"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// whyNoGateway says why init cannot serve connect and listen calls, or "" if it can.
func whyNoGateway(f plan.Features) string {
	switch {
	case !f.Listener:
		return "another program holds the one seccomp listener"
	case !mayReadCallers(f.Engine):
		return "kernel.yama.ptrace_scope keeps it from reading a call's arguments"
	}
	// Only the call itself finds fault with this descriptor; a container's filter says otherwise.
	if _, err := unix.PidfdGetfd(-1, 0, 0); !errors.Is(err, unix.EBADF) {
		return "pidfd_getfd is forbidden"
	}
	return ""
}

// weakerNetwork lists what the network lacks with these features.
func weakerNetwork(n policy.Network, f plan.Features) []string {
	var notes []string
	brokered := f.ABI < landlock.ABIResolveUnix && !n.AllUnixSockets.Value
	switch {
	case !f.Gateway:
		notes = append(notes, "no gateway ("+whyNoGateway(f)+"): only programs that follow the proxy variables reach approved hosts, "+
			"for which Node, Java and git over SSH get their own; allowLocalBinding has no effect")
		if brokered {
			notes = append(notes, "no gateway, before Linux 7.1: commands cannot make Unix sockets")
		}
	case f.Engine == plan.Bubblewrap:
		notes = append(notes, "bubblewrap: programs built on musl or an old glibc can look up no names, and need the proxy variables")
	}
	return append(notes, n.WaysOut()...)
}

// prepareNetwork adds the files that the sandbox's network needs changed to the
// spec, and returns the command's proxy variables.
func (p *process) prepareNetwork(f plan.Features) []string {
	spec, addr := *p.spec, "127.0.0.1:"+strconv.Itoa(plan.ProxyPort)
	spec.Adapt = netfiles.Replacements(spec.Policy.Files, cmp.Or(project.AccountHome(), spec.Site.Home), f.Gateway) // ssh ignores $HOME
	spec.Policy = revealSockets(spec.Policy)
	p.spec, p.routed = &spec, f.Gateway
	if f.Gateway {
		return spec.Router.RoutedEnv(addr, "")
	}
	if spec.Policy.Network.LocalBinding.Value {
		spec.Notice("allowLocalBinding has no effect here: " + whyNoGateway(f))
	}
	return spec.Network.Env(addr, "")
}

// serveGateway acts on an event about the network, without waiting.
func (p *process) serveGateway(e protocol.Gateway, socket *os.File) error {
	switch {
	case e.DNS && p.routed:
		conn, err := net.FilePacketConn(socket)
		if err != nil {
			return fmt.Errorf("listen for name lookups: %w", err)
		}
		p.spec.Router.ServeDNS(conn)
	case e.Direct != "":
		l, err := net.FileListener(socket)
		if err != nil {
			return fmt.Errorf("listen on a local port: %w", err)
		}
		p.spec.Router.ServeDirect(l, e.Direct)
	case e.Connect != "":
		to, err := netip.ParseAddrPort(e.Connect)
		if err != nil {
			return err
		}
		if l, ok := p.takeLine(socket); ok {
			p.spec.Router.Route(to, e.Patient, l.answer)
		}
	case e.Abstract != "":
		fd, err := p.connectAbstract(e.Abstract, e.Kind)
		errno, _ := errors.AsType[unix.Errno](err)
		_ = protocol.SendWord(int(socket.Fd()), errno, fd) // without it the call fails
		if err == nil {
			unix.Close(fd)
		}
	case e.Publish != 0:
		if l, ok := p.takeLine(socket); ok {
			go p.publish(l, e.Publish)
		}
	}
	return nil
}
