package builtin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// addGrants resolves the user's allow rules and returns the allowed sockets.
//
// A grant whose path runs through a link in a writable folder is dropped: an
// earlier command could have aimed that link at anything. So is a remembered
// path with any link, since it was stored with none, and commands of another
// project may write where this one's cannot.
func (b *builder) addGrants() (sockets []policy.PathRule) {
	writable := map[string]bool{}
	for _, r := range slices.Concat(b.files.AllowWrite, b.policy.Files.AllowWrite) {
		base, _ := b.paths.Resolve(r.Base)
		// With everything writable no grant can reach further.
		writable[base] = base != "/"
	}
	resolve := func(rules []policy.PathRule, storedResolved bool) []policy.PathRule {
		kept := make([]policy.PathRule, 0, len(rules))
		for _, r := range rules {
			if strings.HasPrefix(r.Base, "@") {
				kept = append(kept, r)
				continue
			}
			base, links := b.paths.Resolve(r.Base)
			exact := storedResolved && r.Source.Scope == policy.ScopeRemembered
			if i := slices.IndexFunc(links, func(link string) bool { return exact || policy.Below(link, writable) }); i >= 0 {
				b.notices = append(b.notices, report.Escape(fmt.Sprintf(
					"%s: ignoring %s %s, since %s is a link that sandboxed commands can change; name its target instead",
					r.Source, r.Source.Key, r, links[i])))
				continue
			}
			for _, link := range links {
				b.grantLinks = append(b.grantLinks, policy.PathRule{Base: link, Source: r.Source})
			}
			r.Base = base
			kept = append(kept, r)
		}
		return kept
	}
	b.files.AllowWrite = append(b.files.AllowWrite, resolve(b.policy.Files.AllowWrite, true)...)
	b.files.AllowRead = resolve(b.policy.Files.AllowRead, true)
	sockets = resolve(b.policy.Network.UnixSockets, false)
	for _, warning := range (policy.Network{UnixSockets: sockets}).WaysOut() {
		b.notices = append(b.notices, report.Escape(warning))
	}
	return sockets
}

// revealGrantLinks lets a grant be reached by the name that it was given, where
// that runs through a link in a hidden folder.
func (b *builder) revealGrantLinks() {
	matcher := policy.NewMatcher(b.files, false)
	for _, link := range b.grantLinks {
		if !matcher.Read(link.Base).Allowed() {
			b.files.AllowRead = append(b.files.AllowRead, link)
		}
	}
}

// closed resolves a rule that closes a path, and protects each link on the
// way: with one replaced, the next run would close something else.
func (b *builder) closed(r policy.PathRule) policy.PathRule {
	base, links := b.paths.Resolve(r.Base)
	for _, link := range links {
		role, source := policy.RoleName, r.Source
		if r.Role == policy.RoleOwn {
			role = r.Role
		} else {
			source.Key = "a link to " + base
		}
		b.files.Protect = append(b.files.Protect, policy.PathRule{Base: link, Role: role, Final: r.Final, Source: source})
	}
	r.Base = base
	return r
}

func (b *builder) hide(r policy.PathRule) {
	// People link a history file to /dev/null.
	if r = b.closed(r); r.Role != policy.RoleCredential || !policy.Within(r.Base, "/dev") || policy.Within(r.Base, "/dev/shm") {
		b.files.DenyRead = append(b.files.DenyRead, r)
	}
}

func (b *builder) protect(r policy.PathRule) {
	r = b.closed(r)
	b.files.Protect = append(b.files.Protect, r)
}
