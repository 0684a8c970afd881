package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

type deniedRange struct {
	prefix netip.Prefix
	source policy.Source
}

func parseRanges(entries []policy.Entry) ([]deniedRange, error) {
	var ranges []deniedRange
	for _, entry := range entries {
		prefix, err := netip.ParsePrefix(entry.Value)
		if addr, addrErr := netip.ParseAddr(entry.Value); addrErr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%s: deniedResolvedAddresses: %q is not an address or a CIDR range", entry.Source, entry.Value)
		}
		if mappedBits := prefix.Bits() - 96; prefix.Addr().Is4In6() && mappedBits >= 0 {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), mappedBits)
		}
		ranges = append(ranges, deniedRange{prefix, entry.Source})
	}
	return ranges, nil
}

// checkAddress says why t may not be reached at addr, given this host's own
// addresses. Whoever controls an approved name can point it anywhere, so the
// places that trust this host need a rule that names the address itself.
func (r *rules) checkAddress(t policy.Target, addr netip.Addr, own []netip.Addr) *deniedError {
	forms := []netip.Addr{addr}
	if inner, ok := embeddedIPv4(addr); ok {
		forms = append(forms, inner)
	}
	verb := "resolves to "
	if _, literal := t.Addr(); literal {
		verb = ""
	}
	listed := t.Loopback() // judge has found the rule for it
	for i, form := range forms {
		verdict := r.hosts().Decide(policy.Target{Host: form.String(), Port: t.Port})
		if verdict.Standing == policy.HostDenied {
			refusal := deniedByRule(t, verdict.Rule)
			refusal.Rule = verb + "an address " + refusal.Rule
			return refusal
		}
		listed = listed || i == 0 && verdict.Standing == policy.HostAllowed && verdict.Rule.Pattern != "*"
	}
	if listed {
		return nil
	}
	for _, form := range forms {
		for _, closed := range r.ranges {
			if closed.prefix.Contains(form) {
				return denied(t, report.CauseRule, verb+"an address in deniedResolvedAddresses "+closed.prefix.String(), closed.source, report.Advise("remove that rule"))
			}
		}
		if class, grantable := classify(form, own); class != "" {
			refusal := denied(t, report.CauseUnlisted, verb+class, policy.Source{}, report.Remedy{})
			if grantable {
				refusal.Remedy = allowLocal(policy.Target{Host: addr.String(), Port: t.Port})
			}
			return refusal
		}
	}
	return nil
}

// classify names the kind of an address that is closed by default, and says
// whether opening it is ever sound advice. Private ranges are not closed:
// approving an intranet host is ordinary.
func classify(addr netip.Addr, own []netip.Addr) (class string, grantable bool) {
	switch {
	case addr.IsLoopback():
		return "a loopback address", true
	case isMetadata(addr):
		return "a cloud metadata address", false
	case addr.IsLinkLocalUnicast():
		return "a link-local address", false
	case !addr.IsGlobalUnicast() || addr.Is4() && addr.As4()[0] == 0:
		return "an unspecified, multicast or broadcast address", false
	case slices.Contains(own, addr):
		return "an address of this machine", true
	}
	return "", false
}

func isMetadata(addr netip.Addr) bool {
	switch addr.String() {
	case "169.254.169.254", // most clouds
		"100.100.100.200",                   // Alibaba
		"168.63.129.16",                     // Azure
		"192.0.0.192", "fd00:c1::a9fe:a9fe", // Oracle
		"fd20:ce::254", // Google
		"fd00:42::42":  // Scaleway
		return true
	}
	bytes := addr.As16()
	return [4]byte(bytes[:4]) == [4]byte{0xfd, 0x00, 0x0e, 0xc2} // AWS, fd00:ec2::/32
}

// embeddedIPv4 returns the address that a gateway would translate addr to.
func embeddedIPv4(addr netip.Addr) (netip.Addr, bool) {
	if !addr.Is6() || addr.IsLoopback() || addr.IsUnspecified() {
		return netip.Addr{}, false
	}
	b := addr.As16()
	switch [12]byte(b[:12]) {
	case [12]byte{}, // IPv4-compatible
		[12]byte{8: 0xff, 9: 0xff},             // IPv4-translated
		[12]byte{0, 0x64, 0xff, 0x9b},          // NAT64
		[12]byte{0, 0x64, 0xff, 0x9b, 0, 0x01}: // local NAT64, in its usual layout
		return netip.AddrFrom4([4]byte(b[12:])), true
	}
	return netip.AddrFrom4([4]byte(b[2:6])), b[0] == 0x20 && b[1] == 0x02 // 6to4
}

func loopback4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// ownAddresses lists the addresses of this host's interfaces, where a service
// bound to 0.0.0.0 answers as it does on loopback. Listing them costs more than
// a connection, so the list is kept for a second.
type ownAddresses struct {
	mu    sync.Mutex
	read  time.Time
	addrs []netip.Addr
}

func (o *ownAddresses) list() ([]netip.Addr, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.read) < time.Second {
		return o.addrs, nil
	}
	assigned, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this machine's addresses: %w", err)
	}
	o.read, o.addrs = time.Now(), nil
	for _, a := range assigned {
		if network, ok := a.(*net.IPNet); ok {
			addr, _ := netip.AddrFromSlice(network.IP)
			o.addrs = append(o.addrs, addr.Unmap())
		}
	}
	return o.addrs, nil
}
