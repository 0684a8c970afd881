package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	maxNameLength  = 253
	maxLabelLength = 63
)

// ParseHostRule reads a rule as people write it: "host", "*.host", "*" or an
// address, each with an optional ":port". Spaces, a URL's scheme, capitals, a
// final dot or slash, and Unicode names are accepted.
func ParseHostRule(text string) (HostRule, error) {
	rule, err := parseHostRule(strings.TrimSpace(text))
	if err != nil {
		return HostRule{}, fmt.Errorf("%q is not a host: %w", text, err)
	}
	return rule, nil
}

// ParseDenyRule is ParseHostRule, but a star may also stand within any one label,
// as in "api.*.example.com" and "example.*". An allow rule has no such form,
// since anyone can register a name that fits it.
func ParseDenyRule(text string) (HostRule, error) {
	rule, err := ParseHostRule(text)
	if err == nil {
		return rule, nil
	}
	host, port, portErr := splitPort(strings.ToLower(strings.TrimSpace(text)))
	host = strings.TrimSuffix(host, ".")
	if portErr != nil || !hasInnerStar(host) || checkName(strings.ReplaceAll(host, "*", "x")) != nil {
		return HostRule{}, err
	}
	return HostRule{Pattern: host, Port: port}, nil
}

func hasInnerStar(pattern string) bool {
	return pattern != "*" && strings.Contains(strings.TrimPrefix(pattern, "*."), "*")
}

func parseHostRule(s string) (HostRule, error) {
	if scheme, rest, ok := strings.Cut(s, "://"); ok && !strings.ContainsAny(scheme, "/?#@") {
		s = rest
	}
	s = strings.TrimSuffix(s, "/")
	if _, err := netip.ParsePrefix(s); err == nil {
		return HostRule{}, errors.New("a rule names one address, not a range")
	}
	if strings.ContainsAny(s, "/?#") {
		return HostRule{}, errors.New("it has a path, and a rule covers a whole host")
	}
	if strings.Contains(s, "@") {
		return HostRule{}, errors.New("it has a user name")
	}
	host, port, err := splitPort(strings.TrimSuffix(s, ":*"))
	if err != nil || host == "*" {
		return HostRule{Pattern: host, Port: port}, err
	}
	host, wild := strings.CutPrefix(host, "*.")
	if strings.Contains(host, "*") {
		return HostRule{}, errors.New(`a star may only stand alone or first, as in "*.example.com"`)
	}
	if host, err = toASCII(host); err != nil {
		return HostRule{}, err
	}
	if host, err = normalHost(host); err != nil {
		return HostRule{}, err
	}
	if !wild {
		return HostRule{Pattern: host, Port: port}, nil
	}
	if _, literal := (Target{Host: host}).Addr(); literal {
		return HostRule{}, errors.New("an address has no subdomains")
	}
	return HostRule{Pattern: "*." + host, Port: port}, nil
}

func toASCII(name string) (string, error) {
	if !utf8.ValidString(name) {
		return "", errors.New("it is not valid UTF-8")
	}
	if utf8.RuneCountInString(name) == len(name) {
		return name, nil
	}
	return idna.Lookup.ToASCII(name)
}

// ParseTarget reads the "host:port" that a client sent. It changes only what
// every resolver ignores (letter case, a final dot) and refuses whatever two
// programs could read differently.
func ParseTarget(hostport string) (Target, error) {
	host, port, err := splitPort(hostport)
	if err == nil && port == 0 {
		err = errors.New("it has no port")
	}
	if err == nil {
		host, err = normalHost(host)
	}
	if err != nil {
		return Target{}, fmt.Errorf("malformed destination: %w", err)
	}
	return Target{host, port}, nil
}

// ParseHost is ParseTarget for a name or address that comes without a port.
func ParseHost(host string) (string, error) {
	host, err := normalHost(host)
	if err != nil {
		return "", fmt.Errorf("malformed host: %w", err)
	}
	return host, nil
}

// splitPort takes an optional port off s. A bare IPv6 address has none.
func splitPort(s string) (host string, port uint16, err error) {
	i := strings.LastIndexByte(s, ':')
	bareIPv6 := !strings.HasPrefix(s, "[") && strings.Count(s, ":") > 1
	if i < 0 || strings.HasSuffix(s, "]") || bareIPv6 {
		return s, 0, nil
	}
	n, err := strconv.ParseUint(s[i+1:], 10, 16)
	if err != nil || n == 0 {
		return "", 0, errors.New("the port must be a number from 1 to 65535")
	}
	return s[:i], uint16(n), nil
}

func normalHost(host string) (string, error) {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") && strings.Contains(host, ":") {
		host = host[1 : len(host)-1]
	}
	if strings.Contains(host, ":") {
		addr, err := netip.ParseAddr(host)
		if err != nil || addr.Zone() != "" {
			return "", errors.New("it is not an IPv6 address without a zone")
		}
		return addr.Unmap().String(), nil
	}
	host = strings.TrimSuffix(host, ".")
	if err := checkName(host); err != nil {
		return "", err
	}
	host = strings.ToLower(host)
	// The C library reads 127.1, 2130706433, 0x7f.1 and 0177.0.0.1 as addresses.
	if numeric(host[strings.LastIndexByte(host, '.')+1:]) {
		if _, err := netip.ParseAddr(host); err != nil {
			return "", errors.New("an IPv4 address must be four plain decimal numbers")
		}
	}
	return host, nil
}

func checkName(name string) error {
	if name == "" {
		return errors.New("the name is empty")
	}
	if len(name) > maxNameLength {
		return errors.New("the name is too long")
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelLength {
			return errors.New("a part between dots is empty or too long")
		}
		if label[0] == '-' {
			return errors.New("a part between dots starts with a hyphen")
		}
		for _, c := range label {
			if !nameCharacter(c) {
				return fmt.Errorf("a name cannot contain %+q", c)
			}
		}
	}
	return nil
}

func nameCharacter(c rune) bool {
	lower, upper, digit := 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9'
	return lower || upper || digit || c == '-' || c == '_'
}

func numeric(label string) bool {
	if hex, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.Trim(hex, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}
