package engine

import (
	"net"
	"net/netip"
)

// Router is the part of the proxy for an engine that can catch the connections
// of programs that ignore the proxy variables. Only the methods for publishing may wait.
type Router interface {
	// RoutedEnv is Network.Env without what only such programs need.
	RoutedEnv(addr, token string) []string

	// ServeDNS answers the sandbox's resolver on conn with synthetic addresses.
	ServeDNS(conn net.PacketConn)

	// Route serves one connect call to a synthetic address, or to any other as
	// seen from the host. It calls answer once with the call's outcome; after a
	// nil one, answer returns the caller's connection. Only a blocking caller
	// waits for a slow host or user.
	Route(to netip.AddrPort, blocking bool, answer func(error) (net.Conn, error))

	// ServeDirect serves l, whose connections are all meant for one address and port.
	ServeDirect(l net.Listener, to string)

	// Publish makes a port that is listened on inside appear on the host's
	// loopback until withdraw is called. dial connects to it inside.
	Publish(port uint16, dial func() (net.Conn, error)) (withdraw func(), err error)

	// Publishes reports whether the settings allow that by now.
	Publishes() bool

	// Taken reports whether Publish would find another program on the port.
	Taken(port uint16) bool
}
