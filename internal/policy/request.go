package policy

import "slices"

// RequestRules holds the rules about single HTTP requests. A denial beats a
// question, and a question beats a grant.
type RequestRules struct {
	Allow, Ask, Deny []RequestRule
}

// RequestRule is one entry of network.allowRead, denyWrite and their kin.
type RequestRule struct {
	Place Place
	// Write marks allowWrite, which also grants reads, and askWrite and
	// denyWrite, which leave reads alone.
	Write  bool
	Unless []Place // what a question or denial leaves alone
	Reason string  // the user's own words
	Once   bool    // a yes covers one request, not the run
	Source Source
}

// Empty reports whether there is no rule.
func (r RequestRules) Empty() bool { return len(r.Allow)+len(r.Ask)+len(r.Deny) == 0 }

// On returns the rules that name t, with only those exceptions that name it too.
func (r RequestRules) On(t Target) RequestRules {
	return RequestRules{rulesOn(r.Allow, t), rulesOn(r.Ask, t), rulesOn(r.Deny, t)}
}

func rulesOn(rules []RequestRule, t Target) (on []RequestRule) {
	for _, rule := range rules {
		if !rule.Place.Host.names(t) {
			continue
		}
		rule.Unless = slices.DeleteFunc(slices.Clone(rule.Unless), func(p Place) bool { return !p.Host.names(t) })
		if !slices.ContainsFunc(rule.Unless, func(p Place) bool { return p.Path == "" }) {
			on = append(on, rule)
		}
	}
	return on
}

// GrantsAll reports whether an allow rule lets everything through to its host.
func (r RequestRule) GrantsAll() bool { return r.Write && r.Place.Path == "" }

// RestrictsAll reports whether an ask or deny rule treats all that goes to a
// host alike.
func (r RequestRule) RestrictsAll() bool {
	return !r.Write && r.Place.Path == "" &&
		!slices.ContainsFunc(r.Unless, func(p Place) bool { return p.Path != "" })
}

// Reading returns a rule that cannot be applied without reading requests, if
// there is one. Like Decide, it is for the result of On.
func (r RequestRules) Reading() *RequestRule {
	for _, rules := range [...][]RequestRule{r.Deny, r.Ask} {
		for i := range rules {
			if !rules[i].RestrictsAll() {
				return &rules[i]
			}
		}
	}
	if len(r.Allow) > 0 && !slices.ContainsFunc(r.Allow, RequestRule.GrantsAll) {
		return &r.Allow[0]
	}
	return nil
}

// Action is what the rules make of a request.
type Action uint8

// The actions.
const (
	RequestDenied    Action = iota
	RequestAmbiguous        // the answer depends on how the server reads the path
	RequestAsked
	RequestUnlisted // the host has grants and none covers it: ask, or else refuse
	RequestAllowed
)

// RequestVerdict is the answer about one request.
type RequestVerdict struct {
	Action Action
	Rule   *RequestRule // when unlisted, one of the host's grants; nil where no rule had a say
}

// DecideHost judges whatever goes to a host by the rules that need no reading.
func (r RequestRules) DecideHost() RequestVerdict {
	if i := slices.IndexFunc(r.Deny, RequestRule.RestrictsAll); i >= 0 {
		return RequestVerdict{RequestDenied, &r.Deny[i]}
	}
	if i := slices.IndexFunc(r.Ask, RequestRule.RestrictsAll); i >= 0 {
		return RequestVerdict{RequestAsked, &r.Ask[i]}
	}
	return RequestVerdict{Action: RequestAllowed}
}

// Decide judges a read or a write of path, which is spelled as on the wire and
// has no query. Every way in which a server may read the path must get the
// same answer.
func (r RequestRules) Decide(write bool, path string) RequestVerdict {
	if r.Empty() {
		return RequestVerdict{Action: RequestAllowed}
	}
	readings, ok := readPath(path)
	if !ok {
		return RequestVerdict{Action: RequestAmbiguous}
	}
	first := r.decide(write, readings[0])
	for _, other := range readings[1:] {
		if v := r.decide(write, other); v.Action != first.Action && first.Action != RequestDenied {
			if first.Action < v.Action {
				v = first
			}
			return RequestVerdict{RequestAmbiguous, v.Rule}
		}
	}
	return first
}

func (r RequestRules) decide(write bool, path reading) RequestVerdict {
	if rule := restricting(r.Deny, write, path); rule != nil {
		return RequestVerdict{RequestDenied, rule}
	}
	if rule := restricting(r.Ask, write, path); rule != nil {
		return RequestVerdict{RequestAsked, rule}
	}
	if len(r.Allow) == 0 {
		return RequestVerdict{Action: RequestAllowed}
	}
	nearest := &r.Allow[0]
	for i := range r.Allow {
		if rule := &r.Allow[i]; rule.Place.grants(path) {
			if rule.Write || !write {
				return RequestVerdict{RequestAllowed, rule}
			}
			nearest = rule
		}
	}
	return RequestVerdict{RequestUnlisted, nearest}
}

func restricting(rules []RequestRule, write bool, path reading) *RequestRule {
	for i := range rules {
		rule := &rules[i]
		coversMethod := write || !rule.Write
		if coversMethod && rule.Place.restricts(path) &&
			!slices.ContainsFunc(rule.Unless, func(p Place) bool { return p.grants(path) }) {
			return rule
		}
	}
	return nil
}
