//go:build linux

package unixsock

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/mountinfo"
)

// file identifies a socket file as sock_diag(7) does.
type file struct {
	inode  uint32
	device uint32
}

// bound is a socket of the sandbox's network namespace that has a name.
type bound struct {
	file      file
	name      string
	inode     uint64
	listening bool
}

// madeInside reports whether a socket of this namespace is bound to the file.
func (b *Broker) madeInside(fd int, path string, st *unix.Stat_t) bool {
	// The command cannot have made a file on a read-only mount, whatever the
	// 32 bits of inode number below may happen to say.
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil || fs.Flags&unix.ST_RDONLY != 0 {
		return false
	}
	sockets, err := listBound()
	if err != nil {
		return slices.ContainsFunc(b.Private, func(dir string) bool { return policy.Within(path, dir) })
	}
	const minorBits = 20
	return slices.ContainsFunc(sockets, func(s bound) bool {
		major, minor := s.file.device>>minorBits, s.file.device&(1<<minorBits-1)
		ours := b.owns == nil || b.owns(s.inode)
		if !ours || s.file.inode != uint32(st.Ino) || s.file == (file{}) {
			return false
		}
		return unix.Mkdev(major, minor) == st.Dev || superblock(path) == fmt.Sprintf("%d:%d", major, minor)
	})
}

// superblock returns the device of the file system that holds path. On btrfs and
// overlayfs, stat(2) gives another.
func superblock(path string) string {
	table, _ := mountinfo.Read() // without it nothing matches
	return table.Of(path).Device
}

// boundHere reports whether the sandbox has the abstract name.
func boundHere(name string) bool {
	sockets, err := listBound()
	if err != nil {
		table, _ := os.ReadFile("/proc/net/unix") // if not, the supervisor is asked and decides
		return strings.Contains(string(table), " "+strings.ReplaceAll(name, "\x00", "@")+"\n")
	}
	return slices.ContainsFunc(sockets, func(s bound) bool { return s.name == "\x00"+name[1:] })
}

// From <linux/unix_diag.h>.
const (
	showName, showFile = 1, 2
	attrName, attrFile = 0, 1
	requestSize        = 24
	replySize          = 16
)

func listBound() ([]bound, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	request := make([]byte, unix.NLMSG_HDRLEN+requestSize)
	order, body := binary.NativeEndian, request[unix.NLMSG_HDRLEN:]
	order.PutUint32(request, uint32(len(request)))
	order.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	order.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	body[0] = unix.AF_UNIX
	order.PutUint32(body[4:], ^uint32(0)) // every state
	order.PutUint32(body[12:], showName|showFile)
	if _, err := unix.Write(fd, request); err != nil {
		return nil, err
	}
	var sockets []bound
	for buf := make([]byte, 32<<10); ; {
		n, err := unix.Read(fd, buf)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			switch {
			case m.Header.Type == unix.NLMSG_DONE && (len(m.Data) < 4 || order.Uint32(m.Data) == 0):
				return sockets, nil
			case m.Header.Type != unix.SOCK_DIAG_BY_FAMILY || len(m.Data) < replySize:
				return nil, errors.New("the kernel does not list Unix sockets")
			}
			s := parseBound(m.Data[replySize:])
			s.listening, s.inode = m.Data[2] == unix.BPF_TCP_LISTEN, uint64(order.Uint32(m.Data[4:]))
			sockets = append(sockets, s)
		}
	}
}

func parseBound(attrs []byte) (s bound) {
	order := binary.NativeEndian
	for len(attrs) >= unix.NLA_HDRLEN {
		size := int(order.Uint16(attrs))
		if size < unix.NLA_HDRLEN || size > len(attrs) {
			break
		}
		switch kind, value := order.Uint16(attrs[2:]), attrs[unix.NLA_HDRLEN:size]; {
		case kind == attrName:
			s.name = string(value)
		case kind == attrFile && len(value) >= 8:
			s.file = file{order.Uint32(value), order.Uint32(value[4:])}
		}
		attrs = attrs[min(len(attrs), (size+unix.NLA_ALIGNTO-1)&^(unix.NLA_ALIGNTO-1)):]
	}
	return s
}
