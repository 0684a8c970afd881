//go:build linux

package host

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/linux/netfiles"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/wire"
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
func weakerNetwork(f plan.Features) []string {
	if !f.Gateway {
		return []string{"no gateway (" + whyNoGateway(f) + "): only programs that follow the proxy variables reach approved hosts, " +
			"for which Node, Java and git over SSH get their own; allowLocalBinding has no effect"}
	}
	if f.Engine == plan.Bubblewrap {
		return []string{"bubblewrap: programs built on musl or an old glibc can look up no names, and need the proxy variables"}
	}
	return nil
}

// prepareNetwork adds the files that the sandbox's network needs changed to the
// spec, and returns the command's proxy variables.
func (p *process) prepareNetwork(f plan.Features) []string {
	spec, addr := *p.spec, "127.0.0.1:"+strconv.Itoa(plan.ProxyPort)
	spec.Replace = netfiles.Replacements(spec.Policy.Files, spec.Site.Home, f.Gateway)
	maps.Copy(spec.Replace, p.spec.Replace)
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
func (p *process) serveGateway(e wire.Gateway, socket *os.File) error {
	switch {
	case e.DNS && p.routed:
		conn, err := net.FilePacketConn(socket)
		if err != nil {
			return fmt.Errorf("listen for name lookups: %w", err)
		}
		p.spec.Router.ServeDNS(conn)
	case e.Direct:
		l, err := net.FileListener(socket)
		if err != nil {
			return fmt.Errorf("listen on a local port: %w", err)
		}
		p.spec.Router.ServeDirect(l)
	case e.Connect != "":
		to, err := netip.ParseAddrPort(e.Connect)
		if err != nil {
			return err
		}
		if l, ok := p.takeLine(socket); ok {
			p.spec.Router.Route(to, e.Patient, l.answer)
		}
	case e.Publish != 0:
		if l, ok := p.takeLine(socket); ok {
			go p.publish(l, e.Publish)
		}
	}
	return nil
}

// line is the supervisor's end of a conversation with the gateway.
type line struct{ *os.File }

// takeLine keeps a copy of f. Without one, init sees the line end and fails that one call.
func (p *process) takeLine(f *os.File) (line, bool) {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		p.spec.Notice("cannot serve a connection: " + err.Error())
		return line{}, false
	}
	_ = unix.SetNonblock(fd, true) // otherwise a wait takes a thread
	return line{os.NewFile(uintptr(fd), "gateway")}, true
}

func (l line) send(errno unix.Errno) error {
	_, err := l.Write([]byte{byte(errno)})
	return err
}

// receive returns the connection in init's next word, or nil if it has none.
func (l line) receive() (net.Conn, error) {
	raw, err := l.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	var wordErr error
	err = raw.Read(func(line uintptr) bool {
		_, fd, wordErr = wire.ReceiveWord(int(line))
		return !errors.Is(wordErr, unix.EAGAIN)
	})
	if err = errors.Join(err, wordErr); err != nil || fd < 0 {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), "connection")
	defer socket.Close()
	conn, _ := net.FileConn(socket) // short of descriptors, this one client is turned away
	return conn, nil
}

// answer ends a connect call.
func (l line) answer(outcome error) (net.Conn, error) {
	defer l.Close()
	if outcome != nil {
		errno, known := errors.AsType[unix.Errno](outcome)
		if !known {
			errno = unix.EHOSTUNREACH
		}
		return nil, errors.Join(outcome, l.send(errno))
	}
	if err := l.send(0); err != nil {
		return nil, err
	}
	conn, err := l.receive()
	if conn == nil && err == nil {
		err = unix.ECONNABORTED
	}
	return conn, err
}

// publish serves a port on the host until init ends the line.
func (p *process) publish(l line, port uint16) {
	defer l.Close()
	// Any connection serves any client, so they need not be matched up.
	conns := make(chan net.Conn)
	var ready sync.Mutex // no client's word may come before the first
	ready.Lock()
	withdraw, err := p.spec.Router.Publish(port, func() (net.Conn, error) {
		ready.Lock()
		defer ready.Unlock()
		if err := l.send(0); err != nil {
			return nil, err
		}
		if conn := <-conns; conn != nil {
			return conn, nil
		}
		return nil, io.ErrClosedPipe
	})
	if err != nil {
		ready.Unlock()
		p.spec.Notice(fmt.Sprintf("port %d stays inside the sandbox: %v", port, err))
		return
	}
	defer withdraw()
	defer close(conns)
	err = l.send(0)
	ready.Unlock()
	for err == nil {
		var conn net.Conn
		if conn, err = l.receive(); err == nil {
			conns <- conn
		}
	}
}
