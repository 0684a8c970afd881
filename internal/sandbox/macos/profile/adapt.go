package profile

import (
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Host is what Adapt needs to know besides the policy.
type Host struct {
	// UserDirSuffix names the command's own folder inside each of the per-user
	// folders that confstr returns.
	UserDirSuffix string

	// Repositories protects the work trees and submodules that exist now.
	Repositories []policy.PathRule

	Masked []string // files whose content should be replaced, which Seatbelt cannot do
	Exists func(path string) bool
}

// Adapt returns a copy of p with the rules that macOS adds, and with each path
// under the name that the kernel checks.
func Adapt(p *policy.Policy, host Host) *policy.Policy {
	adapted := *p
	f := &adapted.Files
	f.Protect = slices.Concat(f.Protect, host.Repositories)
	for _, list := range []*[]policy.PathRule{
		&f.AllowWrite, &f.DenyWrite, &f.AllowRead, &f.DenyRead, &f.Protect, &f.Unprotect, &adapted.Network.UnixSockets,
	} {
		*list = slices.Clone(*list)
		for i := range *list {
			r := &(*list)[i]
			r.Base = kernelName(r.Base, r.Glob != "")
		}
	}
	for _, masked := range host.Masked {
		f.DenyRead = append(f.DenyRead, policy.PathRule{
			Base: kernelName(masked, false), Role: policy.RoleCredential, Final: true,
			Source: policy.Source{Key: "macOS cannot mask a file, so it is hidden"},
		})
	}
	if p.MacOS.NewRepositories.Value {
		f.Protect = slices.DeleteFunc(f.Protect, func(r policy.PathRule) bool { return inFutureRepository(r, host.Exists) })
	}
	if p.MacOS.NetworkOnly.Value {
		f.AllowWrite = append(f.AllowWrite, policy.PathRule{Base: "/", Role: policy.RoleProject, Source: p.MacOS.NetworkOnly.Source})
	}
	f.AllowWrite = append(f.AllowWrite, policy.PathRule{
		Base: "/private/var/folders", Glob: "*/*/[0CT]/" + host.UserDirSuffix, Role: policy.RolePrivate,
	})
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
