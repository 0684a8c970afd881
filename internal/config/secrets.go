package config

import (
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// hideProxyPassword hides the settings file that holds the parent proxy's login.
func hideProxyPassword(p *policy.Policy) {
	parent := p.Network.ParentProxy
	if !strings.Contains(parent.HTTP+parent.HTTPS, "@") {
		return
	}
	if info, err := fspath.Stat(parent.Source.File); err != nil || !info.Mode.IsRegular() {
		return // inline settings, or a pipe
	}
	p.Files.DenyRead = append(p.Files.DenyRead, policy.PathRule{
		Base: fspath.Real(parent.Source.File), Role: policy.RoleOwn, Final: true,
		Source: policy.Source{Key: "settings with the parent proxy's password"},
	})
}

// hideMaskedFiles decides which masked files a command may see a copy of, and
// closes the real ones for good. No allowRead may show a real file should the
// copy's mount fall off, as it does when the host replaces the file.
func hideMaskedFiles(p *policy.Policy) {
	masks := slices.Clone(p.Credentials.Files)
	var closed []policy.PathRule
	for i := range masks {
		m := &masks[i]
		if m.Barred = whyNotMasked(p, m); m.Barred == "" {
			closed = append(closed, policy.PathRule{Base: fspath.Real(m.Name), Final: true, Source: m.Source})
		}
	}
	p.Credentials.Files = masks
	p.Files.DenyRead = append(p.Files.DenyRead, closed...)
	p.Replaced = closed
}

func whyNotMasked(p *policy.Policy, m *policy.Mask) string {
	path, links := new(fspath.Resolver).Resolve(m.Name)
	matcher := p.Matcher()
	// An earlier command could have aimed such a link at any credential store.
	if i := slices.IndexFunc(links, func(link string) bool { return matcher.Granted(policy.Parent(link)) }); i >= 0 {
		return "stays hidden, since " + links[i] + " is a link that sandboxed commands can change; name its target instead"
	}
	if deny := deniedBesidesMask(p, path); deny != nil {
		return "stays hidden, as " + deny.Source.String() + " demands"
	}
	return ""
}

// deniedBesidesMask returns the rule that hides path and that a mask does not
// lift: any but the built-in list of credential stores, and the masks' own.
func deniedBesidesMask(p *policy.Policy, path string) *policy.PathRule {
	files := p.Files
	files.DenyRead = slices.DeleteFunc(slices.Clone(files.DenyRead), func(rule policy.PathRule) bool {
		return rule.Role == policy.RoleCredential
	})
	for _, m := range p.Credentials.Files {
		own := func(rule policy.PathRule) bool { return rule.Base == path && rule.Source == m.Source }
		if i := slices.IndexFunc(files.DenyRead, own); i >= 0 && fspath.Real(m.Name) == path {
			files.DenyRead = slices.Delete(files.DenyRead, i, i+1)
		}
	}
	if v := policy.NewMatcher(files, false).Read(path); !v.Allowed() {
		return v.Rule
	}
	return nil
}
