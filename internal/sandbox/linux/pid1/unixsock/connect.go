//go:build linux

package unixsock

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// address is a struct sockaddr, copied once from the caller.
type address []byte

const (
	familySize     = 2
	maxAddress     = 128 // struct sockaddr_storage
	maxUnixAddress = unix.SizeofSockaddrUnix
)

func readAddress(c *notify.Call, at uint64, size int) (address, error) {
	if size < 0 || size > maxAddress {
		return nil, unix.EINVAL
	}
	a := make(address, size)
	return a, c.Read(at, a)
}

// name returns the path or the abstract name in a Unix address. The kernel
// looks up no file for an address that has neither.
func (a address) name() (name string, abstract bool) {
	if len(a) <= familySize || len(a) > maxUnixAddress || binary.NativeEndian.Uint16(a) != unix.AF_UNIX {
		return "", false
	}
	if a[familySize] == 0 {
		return "@" + string(a[familySize+1:]), true
	}
	path, _, _ := bytes.Cut(a[familySize:], []byte{0})
	return string(path), false
}

// fileAddress names the socket file that init holds open, whatever becomes of
// its path.
func fileAddress(fd int) address {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), ownPath(fd)+"\x00"...)
}

func ownPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// locate opens a path as the caller would find it.
func locate(c *notify.Call, path string) (int, error) {
	for _, own := range [...][2]string{{"/proc/self/", "/"}, {"/proc/thread-self/", "/"}, {"/dev/fd/", "/fd/"}} {
		if rest, ok := strings.CutPrefix(path, own[0]); ok {
			return unix.Open("/proc/"+strconv.Itoa(c.TID)+own[1]+rest, unix.O_PATH|unix.O_CLOEXEC, 0)
		}
	}
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC}
	start := func() (int, error) { return c.Locate(unix.AT_FDCWD) }
	if path[0] == '/' {
		start, how.Resolve = c.Root, unix.RESOLVE_IN_ROOT
	}
	dir, err := start()
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	fd, err := unix.Openat2(dir, path, how)
	for errors.Is(err, unix.EAGAIN) { // a rename elsewhere, while ".." was followed
		fd, err = unix.Openat2(dir, path, how)
	}
	return fd, err
}

// target is a socket file that the command may use.
type target struct {
	fd   int
	host bool
}

// find judges the socket at path. The caller closes the target.
func (b *Broker) find(c *notify.Call, path string) (target, error) {
	fd, err := locate(c, path)
	if err != nil {
		return target{}, err
	}
	var st unix.Stat_t
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlink(ownPath(fd), buf)
	if err = errors.Join(err, unix.Fstat(fd, &st)); err == nil {
		switch resolved := string(buf[:n]); {
		case st.Mode&unix.S_IFMT != unix.S_IFSOCK:
			err = unix.ECONNREFUSED
		case b.madeInside(fd, resolved, &st):
			return target{fd: fd}, nil
		case b.listed(resolved) && isAt(resolved, &st):
			return target{fd: fd, host: true}, nil
		case abandoned(fd):
			// Programs remove a dead server's socket only after this answer.
			err = unix.ECONNREFUSED
		default:
			err = b.refuse(c, resolved)
		}
	}
	unix.Close(fd)
	return target{}, err
}

// isAt reports whether init finds the file at path too. A caller with a mount
// namespace of its own can give any file any name.
func isAt(path string, st *unix.Stat_t) bool {
	var here unix.Stat_t
	return unix.Lstat(path, &here) == nil && here.Dev == st.Dev && here.Ino == st.Ino
}

// abandoned reports whether no socket is bound to the file. The test is a
// datagram socket's connect, which the other end never learns of.
func abandoned(file int) bool {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(probe)
	return errors.Is(connectTo(probe, fileAddress(file)), unix.ECONNREFUSED)
}

func (b *Broker) connect(c *notify.Call) notify.Reply {
	to, err := readAddress(c, c.Args[1], c.Int(2))
	if err != nil {
		return b.unjudged(err)
	}
	name, abstract := to.name()
	switch {
	case name == "":
		if reply, handled := b.Internet(c); handled {
			return reply
		}
	case abstract:
		if !boundHere(name) {
			return notify.Later(func(c *notify.Call) notify.Reply { return b.connectAbstract(c, name) })
		}
	case !b.Network.AllUnixSockets.Value:
		return b.connectPath(c, name)
	}
	if !b.Enforce {
		return notify.Continue()
	}
	return connectFor(c, name, to, func() {})
}

// unjudged answers a call that init could not look into.
func (b *Broker) unjudged(err error) notify.Reply {
	if b.Enforce {
		return notify.Fail(err)
	}
	return notify.Continue()
}

func (b *Broker) connectPath(c *notify.Call, path string) notify.Reply {
	t, err := b.find(c, path)
	if err != nil {
		return b.unjudged(err)
	}
	if !b.Enforce && !b.Siblings && !t.host {
		unix.Close(t.fd)
		return notify.Continue()
	}
	return connectFor(c, path, fileAddress(t.fd), func() { unix.Close(t.fd) })
}

// connectAbstract handles a name that is not bound in the sandbox's network
// namespace. No socket of this namespace can reach the host's, so one that the
// supervisor has connected takes the place of the caller's.
func (b *Broker) connectAbstract(c *notify.Call, name string) notify.Reply {
	socket, err := c.Dup(c.Int(0))
	if err != nil {
		return b.unjudged(err)
	}
	defer unix.Close(socket)
	family, familyErr := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN)
	kind, kindErr := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
	flags, flagsErr := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	if err := errors.Join(familyErr, kindErr, flagsErr); err != nil {
		return notify.Fail(err)
	} else if family != unix.AF_UNIX {
		return notify.Fail(unix.EAFNOSUPPORT)
	}
	connected, err := b.Abstract(c, name, kind)
	if err != nil {
		return notify.Fail(err)
	}
	defer unix.Close(connected)
	if _, err := unix.FcntlInt(uintptr(connected), unix.F_SETFL, flags); err != nil {
		return notify.Fail(err)
	}
	return notify.Fail(c.Replace(c.Int(0), connected))
}
