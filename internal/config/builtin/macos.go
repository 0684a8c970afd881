package builtin

import (
	"path"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// ForMacOS gives p the rules that only Seatbelt has. id tells its project from others.
func ForMacOS(p *policy.Policy, id string, exists func(path string) bool) {
	f, mac := &p.Files, &p.MacOS
	*f = f.Clip()
	if !p.MacOSClosesRepositories() {
		p.Abilities.Repositories = policy.RecognisesNone
	}
	if mac.NewRepositories.Value {
		f.Protect = slices.DeleteFunc(slices.Clone(f.Protect), func(r policy.PathRule) bool { return inFutureRepository(r, exists) })
	}
	if mac.NetworkOnly.Value {
		f.AllowWrite = append(f.AllowWrite, policy.PathRule{Base: "/", Role: policy.RoleProject, Source: mac.NetworkOnly.Source})
	}
	mac.UserDirSuffix = "deadbolt." + id
	f.AllowWrite = append(f.AllowWrite, policy.PathRule{
		Base: "/private/var/folders", Glob: "*/*/[0CT]/" + mac.UserDirSuffix,
		Role: policy.RolePrivate, Source: policy.Source{Key: "private temp and cache folders of macOS"},
	})
}

// inFutureRepository reports whether r protects a part of a .git that does not exist.
func inFutureRepository(r policy.PathRule, exists func(string) bool) bool {
	if r.Role != policy.RoleGitHooks && r.Role != policy.RoleGitConfig && r.Role != policy.RoleGitPointer {
		return false
	}
	for dir := r.Base; dir != "/"; dir = policy.Parent(dir) {
		if path.Base(dir) == ".git" {
			return !exists(dir)
		}
	}
	return false
}
