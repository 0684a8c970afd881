package proxy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"syscall"
)

// The numbers of RFC 1928 and, for passwords, RFC 1929.
const (
	socksVersion         = 5
	socksPasswordVersion = 1

	socksNoAuth   = 0
	socksPassword = 2
	socksNoMethod = 0xff

	socksConnect = 1

	socksIPv4 = 1
	socksName = 3
	socksIPv6 = 4

	socksSucceeded          = 0
	socksFailed             = 1
	socksNotAllowed         = 2
	socksNetworkUnreachable = 3
	socksHostUnreachable    = 4
	socksRefused            = 5
	socksBadCommand         = 7
	socksBadAddressType     = 8
)

var errSOCKSAddressType = errors.New("unknown SOCKS address type")

func (p *Proxy) serveSOCKS(c *client) {
	if !greetSOCKS(c) {
		return
	}
	command, hostport, err := readSOCKSRequest(&c.stream)
	switch {
	case errors.Is(err, errSOCKSAddressType):
		c.lastWords(socksReply(socksBadAddressType))
	case err != nil:
		c.lastWords(socksReply(socksFailed))
	case command != socksConnect:
		p.deny(malformed(hostport, errors.New("only outgoing TCP is carried, not UDP or SOCKS BIND")).Denial)
		c.lastWords(socksReply(socksBadCommand))
	default:
		if err := p.tunnel(c, hostport, viaSOCKS, socksReply(socksSucceeded)); err != nil {
			c.lastWords(socksReply(socksCode(err)))
		}
	}
}

// greetSOCKS agrees on a method and checks the password.
func greetSOCKS(c *client) bool {
	methods, err := takeCounted(&c.stream, 1)
	if err != nil {
		return false
	}
	if c.token == "" && bytes.IndexByte(methods, socksNoAuth) >= 0 {
		_, err = c.Write([]byte{socksVersion, socksNoAuth})
		return err == nil
	}
	if bytes.IndexByte(methods, socksPassword) < 0 {
		c.lastWords([]byte{socksVersion, socksNoMethod})
		return false
	}
	if _, err = c.Write([]byte{socksVersion, socksPassword}); err != nil {
		return false
	}
	if _, err = takeCounted(&c.stream, 1); err != nil { // the user name
		return false
	}
	password, err := takeCounted(&c.stream, 0)
	if err != nil || !c.accepts(string(password)) {
		c.lastWords([]byte{socksPasswordVersion, socksFailed})
		return false
	}
	_, err = c.Write([]byte{socksPasswordVersion, socksSucceeded})
	return err == nil
}

// takeCounted skips some bytes, then reads a length byte and as many bytes.
func takeCounted(s *stream, skip int) ([]byte, error) {
	head, err := s.take(skip + 1)
	if err != nil {
		return nil, err
	}
	return s.take(int(head[skip]))
}

func readSOCKSRequest(s *stream) (command byte, hostport string, err error) {
	head, err := s.take(4)
	if err != nil {
		return 0, "", err
	}
	if head[0] != socksVersion {
		return 0, "", errors.New("not a SOCKS5 request")
	}
	var host []byte
	switch head[3] {
	case socksIPv4:
		host, err = s.take(net.IPv4len)
	case socksIPv6:
		host, err = s.take(net.IPv6len)
	case socksName:
		host, err = takeCounted(s, 0)
	default:
		err = errSOCKSAddressType
	}
	if err != nil {
		return 0, "", err
	}
	if addr, ok := netip.AddrFromSlice(host); ok && head[3] != socksName {
		host = addr.AppendTo(nil)
	}
	port, err := s.take(2)
	if err != nil {
		return 0, "", err
	}
	return head[1], net.JoinHostPort(string(host), strconv.Itoa(int(binary.BigEndian.Uint16(port)))), nil
}

// socksReply leaves the bound address zero: the host's own is no business of the client's.
func socksReply(code byte) []byte {
	return []byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0}
}

func socksCode(err error) byte {
	if _, ok := errors.AsType[*deniedError](err); ok {
		return socksNotAllowed
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return socksRefused
	case errors.Is(err, syscall.ENETUNREACH):
		return socksNetworkUnreachable
	}
	return socksHostUnreachable
}
