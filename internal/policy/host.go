package policy

import (
	"net/netip"
	"strconv"
	"strings"
)

// Target is a normalised destination.
type Target struct {
	Host string // a lower-case ASCII name without a final dot, or an address in canonical form
	Port uint16
}

// Addr returns the target's address if it is an IP literal.
func (t Target) Addr() (netip.Addr, bool) {
	addr, err := netip.ParseAddr(t.Host)
	return addr, err == nil
}

// String gives "host:port", or the host alone when the port is zero.
func (t Target) String() string {
	host := t.Host
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if t.Port == 0 {
		return host
	}
	return host + ":" + strconv.Itoa(int(t.Port))
}

// HostRule is one entry of an allow or deny list.
type HostRule struct {
	Pattern string // a normalised host, "*.host" or "*"
	Port    uint16 // zero means every port
	Reason  string // the user's own words for a denial
	Source  Source
}

func (r HostRule) String() string { return Target{r.Pattern, r.Port}.String() }
