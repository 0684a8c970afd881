package report

import "github.com/deadbolt-sandbox/deadbolt/internal/policy"

// ForVariable explains why an environment variable was withheld: by rule or, if
// that is nil, for its name.
func ForVariable(name string, rule *policy.Entry) Denial {
	d := Denial{
		Kind: KindEnv, Cause: CauseCredential, Target: name, Rule: "withheld, since its name is like a credential's",
		Source: policy.ScopeBuiltIn.String(), Remedy: Allow(GrantEnv, name), Minor: true,
	}
	if rule != nil {
		d.Cause, d.Rule, d.Source, d.Remedy = CauseRule, "withheld by "+rule.Source.Key, rule.Source.String(), Advise("remove that rule")
	}
	return d
}
