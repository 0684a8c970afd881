package settings

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// locks holds what the scopes outside the project have forbidden other scopes
// to do.
type locks struct {
	outer *draft // what those scopes say with nothing held back
	srt   bool

	managedFiles bool            // managed settings close some path
	deniesHosts  bool            // some host or request is denied
	hidden       *policy.Matcher // the sealed denials; nil if there are none
}

func findLocks(layers []*layer, srt bool) locks {
	l := locks{outer: newDraft(srt), srt: srt}
	for _, layer := range layers {
		for i := range layer.changes {
			if c := &layer.changes[i]; c.apply != nil && layer.scope != policy.ScopeProject && l.counts(c) {
				c.apply(l.outer)
			}
		}
	}
	l.deniesHosts = len(l.outer.Network.Deny) > 0 || len(l.outer.Network.DeniedAddresses) > 0 || l.outer.Network.Strict.Value
	for _, rules := range [...][]policy.PathRule{l.outer.Files.DenyRead, l.outer.Files.DenyWrite} {
		lastIsManaged := len(rules) > 0 && rules[len(rules)-1].Source.Scope == policy.ScopeManaged
		l.managedFiles = l.managedFiles || lastIsManaged
	}
	var sealed policy.Files
	for _, deny := range l.outer.Files.DenyRead {
		if l.outer.sealed(deny) {
			deny.Base = fspath.Real(deny.Base)
			sealed.DenyRead = append(sealed.DenyRead, deny)
		}
	}
	if sealed.DenyRead != nil {
		l.hidden = policy.NewMatcher(sealed, onMacOS)
	}
	return l
}

// counts reports whether c's scope may use its key at all. srt has no managed
// scope, and takes bwrapPath from its one file.
func (l locks) counts(c *change) bool {
	srtsOwn := l.srt && c.source.Key == "bwrapPath"
	return c.who != managedOnly || c.source.Scope == policy.ScopeManaged || srtsOwn
}

// forbid says why c may not be applied, trusted or not; "" if it may.
func (l locks) forbid(c *change, loosens bool) string {
	switch {
	case !l.counts(c):
		return "only managed settings can set this"
	case !loosens || c.source.Scope == policy.ScopeManaged:
		return ""
	}
	if why := l.forbidUnmanaged(c); why != "" || c.source.Scope != policy.ScopeProject {
		return why
	}
	return l.forbidProject(c)
}

func (l locks) forbidUnmanaged(c *change) string {
	opensHosts := c.topic == topicHosts || c.topic == topicProxy
	opensReads := c.topic == topicRead || c.topic == topicFiles
	switch d := l.outer; {
	case d.onlyManagedHosts.Value && opensHosts:
		return lockedBy(d.onlyManagedHosts)
	case d.onlyManagedRead.Value && opensReads:
		return lockedBy(d.onlyManagedRead)
	case d.onlyManagedExcluded.Value && c.topic == topicExcluded:
		return lockedBy(d.onlyManagedExcluded)
	case d.onlyManagedRules.Value && c.permission:
		return lockedBy(d.onlyManagedRules)
	case l.managedFiles && c.topic == topicFiles:
		return "managed settings restrict files"
	case c.writes && l.hidden != nil:
		return l.forbidWrite(*c.path)
	}
	return ""
}

// forbidWrite holds back a write grant that would reopen a sealed denial.
func (l locks) forbidWrite(grant policy.PathRule) string {
	base := fspath.Real(grant.Base)
	if deny := l.hidden.Read(base).Rule; deny != nil {
		return "it lies inside " + deny.String() + ", which " + deny.Source.String() + " denies"
	}
	if deny := l.hidden.Pinned(base); deny != nil && grant.Glob != "" && l.outer.onlyManagedRead.Value {
		return "it could match inside " + deny.String() + ", which " + deny.Source.String() + " denies"
	}
	return ""
}

func (l locks) forbidProject(c *change) string {
	// From the user's own file, a ban on escapes only keeps the sandbox on.
	escapeBanApplies := l.outer.Commands.NoEscape.Source.Scope >= policy.ScopeFlag || c.topic == topicEnabled
	switch d := l.outer; {
	case c.who == neverProject:
		return "a project's settings cannot change this"
	case c.who == notProject:
		return "a project's settings cannot loosen this"
	case c.topic == topicPrompts || c.topic == topicRules:
	case d.Commands.NoEscape.Value && escapeBanApplies:
		return lockedBy(d.Commands.NoEscape)
	case d.onlyManagedHosts.Value:
		return lockedBy(d.onlyManagedHosts)
	case d.Network.Strict.Value && c.topic == topicHosts:
		return lockedBy(d.Network.Strict)
	case l.deniesHosts && c.topic == topicProxy:
		return "it would bypass your own network rules"
	}
	return ""
}

func lockedBy(lock policy.Setting[bool]) string {
	return "locked by " + lock.Source.Key + " in " + lock.Source.String()
}
