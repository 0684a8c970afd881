package policy

import (
	"cmp"
	"slices"
)

// Inspect holds the rules that look inside connections to approved hosts.
type Inspect struct {
	Terminate Setting[bool] // network.tlsTerminate is present
	AllHosts  Setting[bool] // also where no rule or credential needs it

	CACert, CAKey Entry      // the user's own authority; empty for one made per run
	ExtraCAs      []Entry    // PEM files trusted beside the host's roots
	Exclude       []HostRule // hosts whose TLS is left alone

	Requests RequestRules
}

// Inspects reports whether the policy has the proxy look inside any connection.
func (p *Policy) Inspects() bool {
	return p.Inspect.Terminate.Value || !p.Inspect.Requests.Empty() ||
		len(p.Credentials.Variables)+len(p.Credentials.Files) > 0
}

// LoopbackRequestRule returns a rule that narrows what may be sent to a port of
// this machine that is approved, or with everyPort to any.
func (p *Policy) LoopbackRequestRule(everyPort bool) *RequestRule {
	rules := p.Inspect.Requests
	if rules.Empty() {
		return nil
	}
	ports := map[uint16]bool{0: everyPort} // zero stands for those that nothing names
	for _, host := range p.Network.Allow {
		if hostKey(host.Pattern) == Localhost {
			ports[host.Port] = true
		}
	}
	for _, rule := range slices.Concat(rules.Deny, rules.Ask, rules.Allow) {
		if ports[0] {
			ports[rule.Place.Host.Port] = true
		}
	}
	for port, open := range ports {
		on := rules.On(Target{Localhost, port})
		if rule := cmp.Or(on.Reading(), on.DecideHost().Rule); open && rule != nil {
			return rule
		}
	}
	return nil
}

// Excluding returns the entry that leaves t's TLS alone, if there is one.
func (i *Inspect) Excluding(t Target) *HostRule { return FirstMatch(i.Exclude, t) }

// FirstMatch returns the first of a short list of rules that names t.
func FirstMatch(rules []HostRule, t Target) *HostRule {
	for i := range rules {
		if rules[i].names(t) {
			return &rules[i]
		}
	}
	return nil
}

// names differs from Hosts.Decide in taking a star anywhere in the pattern.
func (r HostRule) names(t Target) bool {
	return r.coversPort(t.Port) && globMatch(hostKey(r.Pattern), hostKey(t.Host))
}

// Includes reports whether r names every destination that other names.
func (r HostRule) Includes(other HostRule) bool {
	return r.names(Target{other.Pattern, other.Port})
}

// Meets reports whether the hosts of one rule are among those of the other,
// whatever their ports.
func (r HostRule) Meets(other HostRule) bool {
	r.Port, other.Port = 0, 0
	return r.Includes(other) || other.Includes(r)
}
