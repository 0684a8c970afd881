//go:build linux

package unixsock

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// Shared judges connections where the sandbox shares the host's network
// namespace, so that being in it says nothing about a socket.
type Shared struct{ broker Broker }

// NewShared uses Network, Private and Deny of the Config. owns says whether the
// command listens on the socket with that inode.
func NewShared(c Config, owns func(inode uint64) bool) *Shared {
	return &Shared{Broker{Config: c, listed: c.Network.SocketMatcher(), owns: owns}}
}

// Connect connects init's copy of the caller's socket to a struct sockaddr.
func (s *Shared) Connect(c *notify.Call, socket int, raw []byte) error {
	b, to := &s.broker, address(raw)
	switch name, abstract := to.name(); {
	case name == "":
		return unix.EINVAL
	case !abstract:
		t, err := b.find(c, name)
		if err != nil {
			return err
		}
		defer unix.Close(t.fd)
		to = fileAddress(t.fd)
	case !b.listed(name):
		if err := b.ownAbstract(c, name); err != nil {
			return err
		}
	}
	err := connectTo(socket, to)
	for errors.Is(err, unix.EINTR) {
		err = connectTo(socket, to)
	}
	return err
}

// ownAbstract returns nil if the name is the command's alone. Sockets of
// different types can share one.
func (b *Broker) ownAbstract(c *notify.Call, name string) error {
	sockets, err := listBound()
	if err != nil {
		return b.refuse(c, name)
	}
	sockets = slices.DeleteFunc(sockets, func(s bound) bool { return s.name != "\x00"+name[1:] || !s.listening })
	switch {
	case len(sockets) == 0:
		return unix.ECONNREFUSED
	case slices.ContainsFunc(sockets, func(s bound) bool { return !b.owns(s.inode) }):
		return b.refuse(c, name)
	}
	return nil
}
