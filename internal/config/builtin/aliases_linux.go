package builtin

import (
	"math"
	"path/filepath"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/mountinfo"
)

// hideAliases hides each hidden path in the other places where its disk is
// mounted, as WSLg mounts the root again at /mnt/wslg/distro.
func (b *builder) hideAliases() error {
	table, err := mountinfo.ReadWith(func(path string) ([]byte, error) { return fspath.Read(path, math.MaxInt) })
	if err != nil {
		return err
	}
	b.hideWindowsStores(table)
	// WSL starts Windows programs through the sockets there, outside any sandbox.
	if interop := "/run/WSL"; b.paths.Exists(interop) {
		b.files.DenyRead = append(b.files.DenyRead, builtIn(policy.RoleOwn, interop, "WSL's interop is a way out"))
	}
	shared := table.Shared()
	for _, r := range slices.Clone(b.files.DenyRead) {
		for _, alias := range shared.Aliases(table.Of(r.Base), r.Base) {
			patternAbove := alias.Part && r.Glob != ""
			if b.granted(alias.Path) || patternAbove {
				continue
			}
			r.Base = alias.Path
			b.files.DenyRead = append(b.files.DenyRead, r)
		}
	}
	for _, m := range table {
		b.mounts = append(b.mounts, policy.Mount{Point: m.Point, Type: m.Type})
		if m.Type == "proc" && !policy.Within(m.Point, "/proc") {
			b.files.DenyRead = append(b.files.DenyRead, builtIn(policy.RoleOwn, m.Point, "the host's processes"))
		}
	}
	return nil
}

// granted reports whether hiding dir would hide the project or a grant, which
// is then how the user reaches that part of the disk.
func (b *builder) granted(dir string) bool {
	inside := func(r policy.PathRule) bool { return r.Role == policy.RoleListed && policy.Within(r.Base, dir) }
	return policy.Within(b.dirs.Project, dir) || slices.ContainsFunc(b.files.AllowWrite, inside) || slices.ContainsFunc(b.files.AllowRead, inside)
}

// windowsStores are under a Windows user's profile folder.
var windowsStores = [...]string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".git-credentials", "_netrc", ".netrc", ".npmrc", ".pypirc",
	".cargo/credentials.toml", ".claude.json", ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json",
	"AppData", // browsers, gcloud, gh, the credential manager and PowerShell's history
}

// hideWindowsStores hides the stores of each profile on the drives that WSL mounts.
func (b *builder) hideWindowsStores(table mountinfo.Table) {
	if b.policy.Credentials.NoPreset.Value || b.policy.SRT {
		return
	}
	for _, drive := range table.WindowsDrives() {
		for _, profile := range fspath.Subfolders(filepath.Join(drive, "Users")) {
			for _, name := range windowsStores {
				// Missing ones are left out: every look at a Windows drive is slow.
				if path := filepath.Join(profile, name); b.paths.Exists(path) && !policy.Within(b.dirs.Project, path) {
					b.hideStore(path, "Windows-side credentials")
				}
			}
		}
	}
}
