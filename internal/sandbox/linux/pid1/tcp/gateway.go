//go:build linux

package tcp

import (
	"encoding/binary"
	"errors"
	"maps"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

const dnsPort = 53

// Config is what a Gateway needs of init.
type Config struct {
	ProxyPort uint16
	StubPort  uint16 // where the stub resolver is
	Publish   bool   // allowLocalBinding, at the start
	Lasting   bool   // each command has a proxy of its own behind ProxyPort
	Siblings  bool   // other sandboxes share the loopback

	Send      func(e protocol.Event, fds ...int)
	Deny      func(tid int, d report.Denial)
	Notice    func(tid int, text string)
	CommandOf func(tid int) protocol.CommandID
}

// Gateway holds nothing until a call needs it.
type Gateway struct {
	cfg       Config
	landings  [2]landing // for IPv4 and IPv6
	lanes     sync.Map   // of *lanes, by command
	listeners listeners

	publishes  atomic.Bool
	publishing sync.Mutex
	published  map[uint16]bool
}

// New returns a gateway.
func New(cfg Config) *Gateway {
	g := &Gateway{cfg: cfg}
	g.publishes.Store(cfg.Publish)
	return g
}

// Connect handles a connect call that is meant to leave the sandbox. For any
// other it returns false, having done nothing.
func (g *Gateway) Connect(c *notify.Call) (notify.Reply, bool) {
	to, ok := readAddress(c)
	if !ok || to.Port() == 0 || g.isInside(to) {
		return notify.Reply{}, false
	}
	socket, err := c.Dup(c.Int(0))
	if err != nil {
		return notify.Reply{}, false
	}
	switch protocol := protocolOf(socket); {
	case !c.Valid():
	case protocol == unix.IPPROTO_UDP && to.Port() == dnsPort:
		// Whichever server a resolver has in mind, there is only the stub.
		defer unix.Close(socket)
		return notify.Fail(unix.Connect(socket, loopback(to.Addr().Is6(), false, g.cfg.StubPort))), true
	case isTCP(protocol) && unconnected(socket):
		blocking := blocks(socket)
		if !blocking {
			if lane := g.lanesOf(c).find(to); lane != nil {
				defer unix.Close(socket)
				return notify.Fail(unix.Connect(socket, lane)), true
			}
		}
		return notify.Later(func(c *notify.Call) notify.Reply {
			defer unix.Close(socket)
			return notify.Fail(g.route(c, socket, to, blocking))
		}), true
	}
	unix.Close(socket)
	return notify.Reply{}, false
}

// isInside reports whether a server in the sandbox has that address. It comes
// before the host's on the same port.
func (g *Gateway) isInside(to netip.AddrPort) bool {
	if !isLocal(to.Addr()) {
		return false
	}
	if to.Port() == g.cfg.ProxyPort {
		return !g.cfg.Lasting
	}
	if _, listening := g.listeners.find(to.Port()); listening || !g.cfg.Siblings {
		return listening
	}
	return slices.Contains(slices.Collect(maps.Values(proctree.Listening(os.Getpid()))), to.Port())
}

// route asks the supervisor for a connection, and gives it the other end of the
// caller's socket.
func (g *Gateway) route(c *notify.Call, socket int, to netip.AddrPort, blocking bool) error {
	line, err := g.open(g.cfg.CommandOf(c.TID), protocol.Gateway{Connect: to.String(), Blocking: blocking})
	if err != nil {
		return err
	}
	defer unix.Close(line)
	err = awaitOutcome(c, line, blocking)
	if g.lanesOf(c).note(to, err == nil); err != nil {
		return err
	}
	far, outcome := g.land(socket, to.Addr())
	if far < 0 {
		return outcome
	}
	defer unix.Close(far)
	if err := protocol.SendWord(line, 0, far); err != nil {
		return unix.ECONNABORTED
	}
	return outcome
}

// awaitOutcome returns the supervisor's answer. A signal to a blocking caller ends
// the wait in success, and a later failure then closes the connection. EINTR
// will not do: from connect it promises that the attempt goes on.
func awaitOutcome(c *notify.Call, line int, blocking bool) error {
	for !readable(line, interruptCheck) {
		// Before Linux 5.19 a signal takes the caller away without asking. To start
		// again at each restart would never get anywhere under a fast timer.
		if !c.Valid() {
			return nil
		}
		if blocking && c.Interrupted() != nil {
			return nil
		}
	}
	errno, _, err := protocol.ReceiveWord(line)
	if err != nil {
		return unix.ECONNABORTED
	}
	if errno != 0 {
		return errno
	}
	return nil
}

// Abstract asks the supervisor for a connection to one of the host's abstract sockets.
func (g *Gateway) Abstract(c *notify.Call, name string, kind int) (int, error) {
	line, err := g.open(g.cfg.CommandOf(c.TID), protocol.Gateway{Abstract: name, Kind: kind})
	if err != nil {
		return -1, err
	}
	defer unix.Close(line)
	errno, fd, err := protocol.ReceiveWord(line)
	if err == nil && errno != 0 {
		err = errno
	}
	return fd, err
}

// open starts a conversation with the supervisor.
func (g *Gateway) open(command protocol.CommandID, about protocol.Gateway) (int, error) {
	ends, err := protocol.NewLine()
	if err != nil {
		return -1, os.NewSyscallError("socketpair", err)
	}
	g.cfg.Send(protocol.Event{Command: command, Gateway: &about}, ends[1])
	unix.Close(ends[1])
	return ends[0], nil
}

// readAddress returns a connect call's IP address. One given to an IPv6 socket
// keeps its IPv6 form.
func readAddress(c *notify.Call) (netip.AddrPort, bool) {
	const ipv6Size = 24 // without the scope, which the kernel lets a caller omit
	var raw [ipv6Size]byte
	size := min(c.Int(2), len(raw))
	if size < unix.SizeofSockaddrInet4 || c.Read(c.Args[1], raw[:size]) != nil {
		return netip.AddrPort{}, false
	}
	port := binary.BigEndian.Uint16(raw[2:])
	switch binary.NativeEndian.Uint16(raw[:]) {
	case unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:8])), port), true
	case unix.AF_INET6:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:24])), port), size == ipv6Size
	}
	return netip.AddrPort{}, false
}

// protocolOf returns an IP socket's protocol, and zero for any other descriptor.
func protocolOf(fd int) int {
	if family, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN); err != nil || family != unix.AF_INET && family != unix.AF_INET6 {
		return 0
	}
	protocol, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PROTOCOL)
	return protocol
}

// isTCP includes Multipath TCP, on which Go's servers listen.
func isTCP(protocol int) bool { return protocol == unix.IPPROTO_TCP || protocol == unix.IPPROTO_MPTCP }

func isLocal(addr netip.Addr) bool { return addr.Unmap().IsLoopback() || addr.Unmap().IsUnspecified() }

func isPure6(addr netip.Addr) bool { return addr.Is6() && !addr.Is4In6() }

func blocks(socket int) bool {
	flags, err := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	return err != nil || flags&unix.O_NONBLOCK == 0
}

// unconnected tells a new attempt from the second call by which some programs
// ask how the first one went.
func unconnected(socket int) bool {
	info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO)
	return err != nil || info.State == unix.BPF_TCP_CLOSE
}

// Times for poll, in milliseconds.
const (
	interruptCheck = 10
	closeCheck     = 100
	landingWait    = 2000
)

func readable(fd, milliseconds int) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, milliseconds)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}
