package profile

import (
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Adapt returns a copy of a final policy with each path under the name that the
// kernel checks.
func Adapt(p *policy.Policy) *policy.Policy {
	adapted := *p
	f := &adapted.Files
	for _, list := range []*[]policy.PathRule{
		&f.AllowWrite, &f.DenyWrite, &f.AllowRead, &f.DenyRead, &f.Protect, &f.Unprotect, &adapted.Network.UnixSockets,
	} {
		*list = slices.Clone(*list)
		for i := range *list {
			r := &(*list)[i]
			r.Base = kernelName(r.Base, r.Glob != "")
		}
	}
	return &adapted
}

// kernelName undoes the links into /private and the firmlinks from the data
// volume. Seatbelt sees neither, and a rule that went through one would match
// nothing. A link itself keeps its name, unless the rule is about its contents.
func kernelName(p string, contents bool) string {
	if rest, ok := strings.CutPrefix(p, "/System/Volumes/Data"); ok {
		for _, firm := range []string{"/Users", "/Applications", "/Library", "/Volumes", "/private", "/opt", "/usr/local", "/cores"} {
			if policy.Within(rest, firm) {
				return rest
			}
		}
	}
	for _, link := range []string{"/tmp", "/var", "/etc"} {
		if policy.Within(p, link) && (contents || p != link) {
			return "/private" + p
		}
	}
	return p
}
