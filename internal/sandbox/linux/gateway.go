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
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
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

// proxyEnv returns the variables that point a command at its proxy.
func (b *sandbox) proxyEnv(c *engine.Command) []string {
	switch addr := "127.0.0.1:" + strconv.Itoa(int(cmp.Or(b.plan.HostProxyPort, plan.ProxyPort))); {
	case c.Network == nil:
		return nil
	case b.plan.Gateway:
		return c.Router.RoutedEnv(addr, "")
	default:
		return c.Network.Env(addr, b.token)
	}
}

// serveProxy serves the proxy's port. Where the gateway cannot say whose a
// connection is, it goes to the proxy of the command that started last.
func (b *sandbox) serveProxy(l net.Listener) {
	if b.session == nil {
		b.anyCommand().spec.Network.Serve(l, b.token)
		return
	}
	b.onEnd(func() { l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				const untilDescriptorIsFree = 50 * time.Millisecond
				time.Sleep(untilDescriptorIsFree)
			} else if p := b.anyCommand(); p != nil {
				p.spec.Network.ServeConn(conn, b.token)
			} else {
				conn.Close()
			}
		}
	}()
}

// serveSocket takes a socket that init has made for the whole sandbox.
func (b *sandbox) serveSocket(isResolver bool, socket *os.File) error {
	if !isResolver {
		l, err := net.FileListener(socket)
		if err != nil {
			return fmt.Errorf("listen for the proxy: %w", err)
		}
		b.serveProxy(l)
		return nil
	}
	conn, err := net.FilePacketConn(socket)
	if err != nil {
		return fmt.Errorf("listen for name lookups: %w", err)
	}
	if b.session == nil {
		b.anyCommand().spec.Router.ServeDNS(conn)
	} else {
		b.onEnd(func() { conn.Close() })
		b.session.serveDNS(conn)
	}
	return nil
}

// serveGateway acts on an event about the command's network, without waiting.
func (p *process) serveGateway(e protocol.Gateway, socket *os.File) error {
	switch {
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
		if l, ok := p.takeLine(socket); ok && to.Port() == plan.ProxyPort && to.Addr().Unmap().IsLoopback() {
			go p.serveProxyClient(l)
		} else if ok {
			p.spec.Router.Route(to, e.Blocking, l.answer)
		}
	case e.Abstract != "":
		fd, err := p.connectAbstract(e.Abstract, e.Kind)
		errno, _ := errors.AsType[unix.Errno](err)
		_ = protocol.SendWord(int(socket.Fd()), errno, fd) // without it the call fails
		if err == nil {
			unix.Close(fd)
		}
	case e.Bind != 0:
		if l, ok := p.takeLine(socket); ok {
			go p.answerBind(l, e.Bind)
		}
	case e.Publish != 0:
		if l, ok := p.takeLine(socket); ok {
			go p.publish(l, e.Publish)
		}
	}
	return nil
}
