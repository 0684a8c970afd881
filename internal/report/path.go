package report

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// ForPath explains why the policy refused to read or write path. The fix names
// that very path, and is left out where the path is home or above it.
func ForPath(kind Kind, path, home string, v policy.Verdict) Denial {
	d := Denial{Kind: kind, Target: path, Source: policy.ScopeBuiltIn.String(), Minor: v.Cause != policy.CauseProtected}
	if !policy.Within(home, path) {
		d.Fix = "deadbolt allow " + string(kind) + " " + Quote(path)
	}
	rule := v.Rule
	if rule == nil {
		d.Rule = "outside the writable folders"
		return d
	}
	d.Source = rule.Source.String()
	switch {
	case rule.Role == policy.RoleOwn:
		d.Rule, d.Fix = "belongs to deadbolt ("+rule.Source.Key+")", ""
	case rule.Role == policy.RoleCredential:
		d.Rule = "a credential store (" + rule.Source.Key + ")"
	case v.Cause == policy.CauseProtected:
		d.Rule = "a protected name (" + rule.Source.Key + ")"
	default:
		d.Rule = "denied by " + rule.Source.Key + " " + rule.String()
		d.Fix = "remove that rule"
	}
	return d
}
