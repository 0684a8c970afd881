package inspect

import (
	"fmt"
	"path"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Settle returns p with what its credentials leave to defaults filled in, and
// with one mask for each variable and file. It fails if a rule or credential
// could not be enforced as configured.
func Settle(p *policy.Policy) (*policy.Policy, error) {
	settled := *p
	c := &settled.Credentials
	c.Variables = effectiveVariables(p)
	c.Files = lastOfEach(c.Files)
	var err error
	if c.AWSPairs, err = effectivePairs(p.Credentials, c.Variables); err != nil {
		return nil, err
	}
	for _, masks := range [...][]policy.Mask{c.Variables, c.Files} {
		for i := range masks {
			if err := settleMask(&settled, &masks[i]); err != nil {
				return nil, err
			}
		}
	}
	return &settled, checkRules(&p.Inspect)
}

func fault(source policy.Source, format string, args ...any) error {
	return fmt.Errorf("%s: %s: %s", source, source.Key, fmt.Sprintf(format, args...))
}

const turnOn = `add "tlsTerminate": {} to sandbox.network`

// lastOfEach keeps the entry of the highest scope.
func lastOfEach(masks []policy.Mask) (kept []policy.Mask) {
	for _, m := range slices.Backward(masks) {
		if !slices.ContainsFunc(kept, func(k policy.Mask) bool { return k.Name == m.Name }) {
			kept = append(kept, m)
		}
	}
	slices.Reverse(kept)
	return kept
}

// effectiveVariables drops the masks that a denial beats. Each mask comes with
// a denial of its own, which is all that is left of it without trust.
func effectiveVariables(p *policy.Policy) []policy.Mask {
	return slices.DeleteFunc(lastOfEach(p.Credentials.Variables), func(m policy.Mask) bool {
		denials := 0
		for _, entry := range p.Env.Withhold {
			if matched, _ := path.Match(entry.Value, m.Name); matched { // a malformed pattern matches no valid name
				denials++
			}
		}
		for _, other := range p.Credentials.Variables {
			if other.Name == m.Name {
				denials--
			}
		}
		return denials > 0
	})
}

// effectivePairs checks the listed AWS pairs, and adds the conventional one.
func effectivePairs(c policy.Credentials, variables []policy.Mask) ([]policy.AWSPair, error) {
	whole := func(name string) bool {
		return slices.ContainsFunc(c.Variables, func(m policy.Mask) bool { return m.Name == name && m.Extract == "" && !m.JWT })
	}
	conventional := policy.AWSPair{KeyID: "AWS_ACCESS_KEY_ID", Secret: "AWS_SECRET_ACCESS_KEY", Token: "AWS_SESSION_TOKEN"}
	taken := map[string]bool{}
	for _, pair := range c.AWSPairs {
		for _, name := range [...]string{pair.KeyID, pair.Secret, pair.Token} {
			if name != "" && !whole(name) {
				return nil, fault(pair.Source, `%s must be in credentials.envVars with the mode "mask", and without extract or decode`, name)
			}
			taken[name] = true
		}
	}
	i := slices.IndexFunc(variables, func(m policy.Mask) bool { return m.Name == conventional.Secret })
	if i < 0 || taken[conventional.KeyID] || taken[conventional.Secret] {
		return c.AWSPairs, nil
	}
	if !whole(conventional.KeyID) || !whole(conventional.Secret) {
		return nil, fault(variables[i].Source, "requests can be signed with a masked %s only if it and %s are both masked whole",
			conventional.Secret, conventional.KeyID)
	}
	return append(slices.Clip(c.AWSPairs), conventional), nil
}

func settleMask(p *policy.Policy, m *policy.Mask) error {
	plaintext := p.Credentials.Plaintext.Value
	if !p.Inspect.Terminate.Value && !plaintext {
		return fault(m.Source, "%s can be put into requests only if TLS is inspected: %s", m.Name, turnOn)
	}
	for _, host := range m.Hosts {
		if by := excluding(&p.Inspect, host); by != nil && !plaintext {
			return fault(m.Source, "%s would never reach %s, which %s excludes from inspection", m.Name, host, by.Source)
		}
	}
	followsKey := func(a policy.AWSPair) bool { return a.Secret == m.Name || a.Token == m.Name }
	if m.Hosts != nil || slices.ContainsFunc(p.Credentials.AWSPairs, followsKey) {
		return nil
	}
	// Not the hosts approved at a prompt, or for other purposes by a project.
	for _, host := range p.Network.Allow {
		scope := host.Source.Scope
		listed := host.Source.Key == "network.allowedDomains" && host.Pattern != "*" && scope != policy.ScopeRemembered
		onlyProjects := scope == policy.ScopeProject && m.Source.Scope != scope
		inspectable := plaintext || excluding(&p.Inspect, host) == nil
		if listed && !onlyProjects && inspectable {
			m.Hosts = append(m.Hosts, host)
		}
	}
	if m.Hosts == nil {
		return fault(m.Source, `%s has no host to go to: give it "injectHosts"`, m.Name)
	}
	return nil
}

func excluding(i *policy.Inspect, host policy.HostRule) *policy.HostRule {
	if at := slices.IndexFunc(i.Exclude, func(r policy.HostRule) bool { return r.Includes(host) }); at >= 0 {
		return &i.Exclude[at]
	}
	return nil
}

func checkRules(i *policy.Inspect) error {
	rules := i.Requests
	reading := slices.DeleteFunc(slices.Concat(rules.Deny, rules.Ask), policy.RequestRule.RestrictsAll)
	whole := slices.DeleteFunc(slices.Clone(rules.Allow), func(r policy.RequestRule) bool { return !r.GrantsAll() })
	for _, rule := range rules.Allow {
		if !rule.GrantsAll() && !slices.ContainsFunc(whole, func(w policy.RequestRule) bool { return w.Place.Host.Includes(rule.Place.Host) }) {
			reading = append(reading, rule)
		}
	}
	for _, rule := range reading {
		if !i.Terminate.Value {
			return fault(rule.Source, "%q can be enforced only if TLS is inspected: %s", rule.Place, turnOn)
		}
		if by := excluding(i, rule.Place.Host); by != nil {
			return fault(rule.Source, "%q cannot be enforced, since %s excludes its host from inspection", rule.Place, by.Source)
		}
	}
	return nil
}
