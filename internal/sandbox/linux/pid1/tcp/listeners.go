//go:build linux

package tcp

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// listeners knows the command's listening sockets without keeping them open.
// Each is entered in an epoll set, from which the kernel takes it at its last close.
type listeners struct {
	mu     sync.Mutex
	epoll  int
	byPort map[uint16][]listener // nil until there is a set; closed ones linger
}

type listener struct {
	addr    netip.Addr
	inode   uint64
	command protocol.CommandID
}

func (ls *listeners) add(socket int, bound netip.AddrPort, command protocol.CommandID) error {
	var st unix.Stat_t
	if err := unix.Fstat(socket, &st); err != nil {
		return err
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byPort == nil {
		epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return err
		}
		ls.epoll, ls.byPort = epoll, map[uint16][]listener{}
	}
	if err := unix.EpollCtl(ls.epoll, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{}); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	ls.sweep(bound.Port())
	ls.byPort[bound.Port()] = append(ls.byPort[bound.Port()], listener{bound.Addr(), st.Ino, command})
	return nil
}

// find returns the address on which port is being listened on.
func (ls *listeners) find(port uint16) (netip.Addr, bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.sweep(port)
	if open := ls.byPort[port]; len(open) > 0 {
		return open[0].addr, true
	}
	return netip.Addr{}, false
}

// owners returns the command that listens on each port.
func (ls *listeners) owners() map[uint16]protocol.CommandID {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	owners := map[uint16]protocol.CommandID{}
	for port := range ls.byPort {
		if ls.sweep(port); len(ls.byPort[port]) > 0 {
			owners[port] = ls.byPort[port][0].command
		}
	}
	return owners
}

// sweep forgets the closed sockets of one port.
func (ls *listeners) sweep(port uint16) {
	known := ls.byPort[port]
	if len(known) == 0 {
		return
	}
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(ls.epoll))
	if err != nil {
		return
	}
	ls.byPort[port] = slices.DeleteFunc(known, func(l listener) bool {
		return !strings.Contains(string(info), " ino:"+strconv.FormatUint(l.inode, 16)+" sdev:")
	})
}
