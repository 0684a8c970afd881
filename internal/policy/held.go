package policy

import "path"

// InstallPrefix begins the name under which deadbolt writes a protected file before
// it renames it. No command may touch such a name, wherever it is.
const InstallPrefix = ".deadbolt-install-"

// Holdable reports whether a write that the verdict refuses may instead wait
// for the user's review. That is so for the names that the host's programs obey, and
// for the project's settings. It is not so for what the user has denied, for
// deadbolt's program and state, and for git's pointers and whole config files.
func (v Verdict) Holdable() bool {
	if v.Cause != CauseProtected || v.Rule == nil {
		return false
	}
	switch v.Rule.Role {
	case RoleName, RoleGitHooks:
		return true
	case RoleOwn:
		// Not any folder above counts: a whole project may lie in .claude/worktrees.
		return isSettingsFolder(v.Rule.Base) || isSettingsFolder(Parent(v.Rule.Base))
	default:
		return false
	}
}

func isSettingsFolder(dir string) bool {
	name := path.Base(Fold(dir))
	return name == ".claude" || name == ".deadbolt"
}
