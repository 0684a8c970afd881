package settings

import (
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// addExceptions lets a project's allowRead entries reopen what the same file
// hides, without trust: "denyRead": ["~"] with "allowRead": ["."] only tightens.
// To reopen anything else, an entry still needs trust.
func (r *reader) addExceptions() {
	var own policy.Files
	for _, c := range r.changes {
		if c.hides {
			own.DenyRead = append(own.DenyRead, *c.path)
		}
	}
	if r.scope != policy.ScopeProject || own.DenyRead == nil {
		return
	}
	hidden := policy.NewMatcher(own, false)
	var changes []change
	for _, c := range r.changes {
		if !c.reveals || !mayReopen(hidden, *c.path) {
			changes = append(changes, c)
			continue
		}
		rule := *c.path
		rule.Role = policy.RoleException
		changes = append(changes, change{
			source: c.source, value: c.value, path: &rule, reveals: true, note: "an exception to this file's own denials",
			apply: func(d *draft) { d.Files.AllowRead = append(d.Files.AllowRead, rule) },
		})
		if !policy.Within(fspath.Real(rule.Base), r.dirs.Project) {
			c.optional = true // it may be meant for a credential store as well
			changes = append(changes, c)
		}
	}
	r.changes = slices.Clip(changes)
}

// mayReopen reports whether the grant can match something that is hidden.
func mayReopen(hidden *policy.Matcher, grant policy.PathRule) bool {
	matchesInside := grant.Glob != "" && hidden.Pinned(grant.Base) != nil
	return !hidden.Read(grant.Base).Allowed() || matchesInside
}
