package policy

import (
	"slices"
	"strings"
)

// Cause says why a path was refused.
type Cause uint8

// The causes.
const (
	CauseNone      Cause = iota
	CauseOutside         // no rule makes it writable
	CauseDenied          // a denyWrite rule
	CauseProtected       // a protected name
	CauseHidden          // a denyRead rule or a credential store
)

// Verdict is the answer about one path.
type Verdict struct {
	Cause Cause
	Rule  *PathRule // the deciding rule; nil where the default decided
}

// Allowed reports whether the access may go ahead.
func (v Verdict) Allowed() bool { return v.Cause == CauseNone }

// Matcher answers questions about clean absolute paths whose links have been
// resolved. It is safe for concurrent use.
type Matcher struct {
	allowWrite, denyWrite *pathSet
	allowRead, denyRead   *pathSet
	protect, unprotect    *pathSet
}

// NewMatcher keeps the rules, which must not change afterwards. With fold,
// letter case is ignored, as it is on a case-folding disk.
func NewMatcher(f Files, fold bool) *Matcher {
	return &Matcher{
		allowWrite: newPathSet(f.AllowWrite, fold), denyWrite: newPathSet(f.DenyWrite, fold),
		allowRead: newPathSet(f.AllowRead, fold), denyRead: newPathSet(f.DenyRead, fold),
		protect: newPathSet(f.Protect, fold), unprotect: newPathSet(f.Unprotect, fold),
	}
}

// Read says whether p may be read: yes, unless a denial covers it that no
// narrower grant reopens. See Reopens.
func (m *Matcher) Read(p string) Verdict {
	var grantRoom, denyRoom few
	grants := grantRoom[:0] // those narrower than the level under inspection
	var decided *PathRule
	for ; ; p = Parent(p) {
		narrower := len(grants)
		grants = m.allowWrite.at(m.allowRead.at(grants, p), p)
		for _, deny := range m.denyRead.at(denyRoom[:0], p) {
			grant := reopening(grants, narrower, deny)
			if grant == nil {
				return Verdict{CauseHidden, deny}
			}
			if decided == nil {
				decided = grant
			}
		}
		if p == "/" {
			return Verdict{Rule: decided}
		}
	}
}

func reopening(grants []*PathRule, narrower int, deny *PathRule) *PathRule {
	for i, grant := range grants {
		if Reopens(grant, deny, i < narrower) {
			return grant
		}
	}
	return nil
}

// Reopens reports whether an allowRead or allowWrite rule undoes a denyRead
// rule, given that it names a narrower path or else the very same one.
func Reopens(grant, deny *PathRule, narrower bool) bool {
	switch {
	case grant.Role == RolePrivate:
		return narrower
	case deny.Final || deny.Role == RoleOwn:
		return false
	case grant.Role == RoleException && !listedIn(deny, grant.Source.File):
		return false
	case grant.Role == RoleProject || grant.Role == RoleGitFolder:
		// Starting in a hidden folder is not a decision to reveal it.
		return false
	case grant.Role != RoleCredential && grant.Glob != "" && deny.Glob == "" && !Within(grant.Base, deny.Base):
		// A pattern such as ~/**/*.json was not written with this place in mind.
		return false
	case deny.Role == RoleCredential:
		return true
	case grant.Role == RoleCredential:
		return false
	case grant.Source.Scope == ScopeProject && deny.Source.Scope != ScopeProject:
		return false
	}
	// Of two rules for one path, **/.env.example is more particular than **/.env*.
	moreParticular := endsInName(grant.Glob) && !endsInName(deny.Glob)
	return narrower || moreParticular
}

func listedIn(r *PathRule, file string) bool { return r.Role == RoleListed && r.Source.File == file }

func endsInName(glob string) bool {
	return !strings.ContainsAny(glob[strings.LastIndexByte(glob, '/')+1:], `*?[]{}\`)
}

// Write says whether p may be made, changed or removed: it must be readable,
// under an allowWrite rule, under no denyWrite rule, and not protected.
func (m *Matcher) Write(p string) Verdict {
	if v := m.Read(p); !v.Allowed() {
		return v
	}
	if deny := m.denyWrite.covering(p); deny != nil {
		return Verdict{CauseDenied, deny}
	}
	if protect := m.protecting(p); protect != nil {
		return Verdict{CauseProtected, protect}
	}
	if allow := m.allowWrite.covering(p); allow != nil {
		return Verdict{Rule: allow}
	}
	return Verdict{Cause: CauseOutside}
}

// Granted reports whether an allowWrite rule covers p, whatever else does.
func (m *Matcher) Granted(p string) bool { return m.allowWrite.covering(p) != nil }

// Sealed reports whether a denyWrite rule or a protection covers p, whether or
// not it is hidden too.
func (m *Matcher) Sealed(p string) bool {
	return m.denyWrite.covering(p) != nil || m.protecting(p) != nil
}

// protecting returns the protection that covers p and that no rule at or
// below it lifts.
func (m *Matcher) protecting(p string) *PathRule {
	var room few
	lifted := false
	for ; ; p = Parent(p) {
		lifted = lifted || m.Lifted(p)
		for _, r := range m.protect.at(room[:0], p) {
			if !lifted || r.Final {
				return r
			}
		}
		if p == "/" {
			return nil
		}
	}
}

// Lifted reports whether a built-in exception or an exact allowWrite entry
// names p itself. A pattern never lifts a protection.
func (m *Matcher) Lifted(p string) bool {
	var room few
	exact := func(r *PathRule) bool { return r.Glob == "" && r.Role == RoleListed }
	return slices.ContainsFunc(m.allowWrite.at(room[:0], p), exact) || m.unprotect.naming(p) != nil
}

// Pinned returns a rule that closes something below the folder p, so that
// moving or replacing p would carry it out from under the rule. It is nil if
// there is none. Folders that only the pattern part of a glob passes through
// are not pinned.
func (m *Matcher) Pinned(p string) *PathRule {
	for _, s := range [...]*pathSet{m.protect, m.denyWrite, m.denyRead} {
		if r := s.below(p); r != nil {
			return r
		}
	}
	return nil
}
