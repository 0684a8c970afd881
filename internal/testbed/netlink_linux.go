package testbed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const loopbackIndex = 1

// configureNetwork makes the test hosts' ranges local routes. Any process can
// then listen on such an address, yet no interface has it, so the proxy does
// not take it for one of this machine's own.
func configureNetwork() error {
	err := errors.Join(
		netlink(unix.RTM_NEWLINK, 0, unix.IfInfomsg{Index: loopbackIndex, Flags: unix.IFF_UP, Change: unix.IFF_UP}),
		addAddress(OwnAddr),
		addLocalRoute(hostRange4),
		os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0),
	)
	if _, statErr := os.Stat("/proc/sys/net/ipv6"); statErr == nil && err == nil {
		err = errors.Join(
			addAddress(ownAddr6), // without one, getaddrinfo leaves out IPv6 answers
			addLocalRoute(hostRange6),
			os.WriteFile("/proc/sys/net/ipv6/ip_nonlocal_bind", []byte("1"), 0),
		)
	}
	if err != nil {
		return fmt.Errorf("configure the test network: %w", err)
	}
	return nil
}

func family(addr netip.Addr) uint8 {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func addAddress(text string) error {
	addr := netip.MustParseAddr(text)
	return netlink(unix.RTM_NEWADDR, unix.NLM_F_CREATE,
		unix.IfAddrmsg{Family: family(addr), Prefixlen: uint8(addr.BitLen()), Flags: unix.IFA_F_NODAD, Index: loopbackIndex},
		attribute{unix.IFA_LOCAL, addr.AsSlice()})
}

func addLocalRoute(text string) error {
	prefix := netip.MustParsePrefix(text)
	return netlink(unix.RTM_NEWROUTE, unix.NLM_F_CREATE,
		unix.RtMsg{
			Family: family(prefix.Addr()), Dst_len: uint8(prefix.Bits()),
			Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_BOOT, Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL,
		},
		attribute{unix.RTA_DST, prefix.Addr().AsSlice()},
		attribute{unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, loopbackIndex)})
}

// attribute has data whose length is a multiple of four, so it needs no padding.
type attribute struct {
	kind uint16
	data []byte
}

func netlink[M unix.IfInfomsg | unix.IfAddrmsg | unix.RtMsg](kind, flags uint16, message M, attributes ...attribute) error {
	order := binary.NativeEndian
	body, err := binary.Append(nil, order, message)
	if err != nil {
		return err
	}
	for _, a := range attributes {
		body = append(order.AppendUint16(order.AppendUint16(body, uint16(unix.SizeofRtAttr+len(a.data))), a.kind), a.data...)
	}
	header, err := binary.Append(nil, order, unix.NlMsghdr{
		Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind, Flags: flags | unix.NLM_F_REQUEST | unix.NLM_F_ACK,
	})
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, append(header, body...)); err != nil {
		return err
	}
	reply := make([]byte, 4096)
	if _, err := unix.Read(fd, reply); err != nil {
		return err
	}
	if code := int32(order.Uint32(reply[unix.SizeofNlMsghdr:])); code != 0 {
		return fmt.Errorf("netlink request %d: %w", kind, syscall.Errno(-code))
	}
	return nil
}
