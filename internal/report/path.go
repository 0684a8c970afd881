package report

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// ForPath explains why the policy refused to read or write path. The remedy names
// that very path, and is left out where the path is home or above it.
func ForPath(kind Kind, path, home string, v policy.Verdict) Denial {
	d := Denial{Kind: kind, Target: path, Source: policy.ScopeBuiltIn.String(), Minor: v.Cause != policy.CauseProtected}
	if !policy.Within(home, path) {
		d.Remedy = Allow(GrantKind(kind), path)
	}
	rule := v.Rule
	if rule == nil {
		d.Cause, d.Rule = CauseOutside, "outside the writable folders"
		if v.Cause == policy.CauseProtected {
			d.Cause = CauseProtected // by git's layout, which no rule describes
		}
		return d
	}
	d.Source = rule.Source.String()
	switch {
	case rule.Role == policy.RoleOwn:
		d.Cause, d.Rule, d.Remedy = CauseOwn, "belongs to deadbolt ("+rule.Source.Key+")", Remedy{}
	case rule.Role == policy.RoleCredential:
		d.Cause, d.Rule = CauseCredential, "a credential store ("+rule.Source.Key+")"
	case v.Cause == policy.CauseProtected:
		d.Cause, d.Rule = CauseProtected, "a protected name ("+rule.Source.Key+")"
	default:
		d.Cause, d.Rule = CauseRule, "denied by "+rule.Source.Key+" "+rule.String()
		d.Remedy = Advise("remove that rule")
	}
	return d
}
