package policy

import (
	"path"
	"strings"
)

// Localhost is the name under which rules know the host's own loopback.
const Localhost = "localhost"

// Standing is what the lists say about a destination.
type Standing uint8

// The standings.
const (
	HostUnlisted Standing = iota // refused, unless the user approves it when asked
	HostAllowed
	HostDenied
)

func (s Standing) String() string { return [...]string{"unlisted", "allowed", "denied"}[s] }

// HostVerdict is the answer about one destination.
type HostVerdict struct {
	Standing Standing
	Rule     *HostRule // the narrowest deciding rule; nil when unlisted
}

// Hosts answers questions about destinations, at a cost that depends on the
// length of the name and not on the number of rules. It is safe for concurrent use.
type Hosts struct{ allow, deny hostSet }

// NewHosts indexes the allow and deny lists.
func NewHosts(n Network) *Hosts {
	return &Hosts{allow: newHostSet(n.Allow), deny: newHostSet(n.Deny)}
}

// Decide looks t up. A deny rule beats every allow rule. "localhost",
// 127.0.0.1 and ::1 are one host, which "*" does not allow.
//
// A zero port asks whether some port of the host may be used: any allow rule
// counts, but only a deny rule that covers every port.
func (h *Hosts) Decide(t Target) HostVerdict {
	if rule := h.deny.find(t, false); rule != nil {
		return HostVerdict{HostDenied, rule}
	}
	if rule := h.allow.find(t, t.Port == 0); rule != nil && !rule.passesOver(t) {
		return HostVerdict{HostAllowed, rule}
	}
	return HostVerdict{}
}

// Loopback reports whether t names this machine's loopback without a look-up.
func (t Target) Loopback() bool {
	if addr, ok := t.Addr(); ok {
		return addr.IsLoopback()
	}
	return t.Host == Localhost || strings.HasSuffix(t.Host, "."+Localhost)
}

// hostSet files rules by pattern, with "*.host" under ".host".
type hostSet struct {
	byPort map[Target]*HostRule // port zero holds the rule for every port
	byHost map[string]*HostRule // some rule of the pattern, whatever its port

	starred []*HostRule // see ParseDenyRule; tried one by one
}

func newHostSet(rules []HostRule) hostSet {
	s := hostSet{byPort: make(map[Target]*HostRule, len(rules)), byHost: make(map[string]*HostRule, len(rules))}
	for i := len(rules) - 1; i >= 0; i-- { // backwards, so that the first of equal rules stays
		if hasInnerStar(rules[i].Pattern) {
			s.starred = append(s.starred, &rules[i])
			continue
		}
		key := hostKey(strings.TrimPrefix(rules[i].Pattern, "*"))
		s.byPort[Target{key, rules[i].Port}] = &rules[i]
		s.byHost[key] = &rules[i]
	}
	return s
}

func hostKey(host string) string {
	if host == "127.0.0.1" || host == "::1" {
		return Localhost
	}
	return host
}

// find tries the host itself, then each ".suffix", then "", which is "*". No
// pattern ends in a number, so an address never matches by suffix.
func (s hostSet) find(t Target, anyPort bool) *HostRule {
	for key := hostKey(t.Host); ; {
		if rule := s.byPort[Target{key, t.Port}]; rule != nil {
			return rule
		}
		if rule := s.byPort[Target{Host: key}]; rule != nil {
			return rule
		}
		if rule := s.byHost[key]; anyPort && rule != nil {
			return rule
		}
		if key == "" {
			return s.findStarred(t)
		}
		if dot := strings.IndexByte(key[1:], '.'); dot >= 0 {
			key = key[dot+1:]
		} else {
			key = ""
		}
	}
}

func (s hostSet) findStarred(t Target) *HostRule {
	for _, rule := range s.starred {
		if rule.coversPort(t.Port) && labelsMatch(rule.Pattern, t.Host) {
			return rule
		}
	}
	return nil
}

func labelsMatch(pattern, host string) bool {
	pattern, below := strings.CutPrefix(pattern, "*.")
	wanted, labels := strings.Split(pattern, "."), strings.Split(host, ".")
	extra := len(labels) - len(wanted)
	if extra < 0 || below != (extra > 0) {
		return false
	}
	matched, _ := path.Match(strings.Join(wanted, "/"), strings.Join(labels[extra:], "/")) // a name has no other special character
	return matched
}

func (r HostRule) coversPort(port uint16) bool { return r.Port == 0 || r.Port == port }

// passesOver reports whether t is this machine and r is "*", which does not mean that.
func (r HostRule) passesOver(t Target) bool { return r.Pattern == "*" && t.Loopback() }
