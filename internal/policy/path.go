package policy

import (
	"path"
	"slices"
	"strings"
)

// Role says what a path rule is for, where that changes how it is treated.
type Role uint8

// The roles. Rules from settings and flags have RoleListed.
const (
	RoleListed     Role = iota
	RoleProject         // the project
	RoleGitFolder       // the git folder of the project's repository
	RolePrivate         // the private temp and cache folders
	RoleCredential      // a credential store, or a public file inside one
	RoleOwn             // deadbolt's binary, state and settings
	RoleName            // a name that the host runs unasked
	RoleGitHooks        // a repository's hooks folder
	RoleGitConfig       // a repository's config file
	RoleGitPointer      // a .git, commondir or gitdir file, or what else leads git elsewhere
	RoleException       // an allowRead entry that reopens only what its own file hides
)

// PathRule covers a path, or the paths that match a pattern, and all below.
type PathRule struct {
	Base   string // absolute, clean and literal
	Glob   string // a doublestar pattern relative to Base; empty for Base itself
	Role   Role
	Final  bool // on a denial: no narrower grant reopens it
	Source Source

	// EveryRoot marks a pattern that is to be repeated under each writable folder.
	EveryRoot bool

	// Found marks a rule that was made for something that a pattern's search came upon.
	Found bool
}

func (r PathRule) String() string { return path.Join(r.Base, r.Glob) }

// Files holds the rules about paths. Matcher says how they combine.
type Files struct {
	AllowWrite []PathRule
	DenyWrite  []PathRule
	AllowRead  []PathRule
	DenyRead   []PathRule
	Protect    []PathRule // built-in protected names
	Unprotect  []PathRule // built-in exceptions inside them

	Git Git
}

// Git is what is needed to tell which files git obeys in a repository that no rule names.
type Git struct {
	Home      string
	Inherited string // the user's own settings that bear on it, as the text of a config file
}

// Clip returns f with lists that can be appended to without changing f's.
func (f Files) Clip() Files {
	for _, list := range [...]*[]PathRule{&f.AllowWrite, &f.DenyWrite, &f.AllowRead, &f.DenyRead, &f.Protect, &f.Unprotect} {
		*list = slices.Clip(*list)
	}
	return f
}

// Roots returns the project, if it is writable, and each granted path that is
// inside neither another one nor a git folder.
func (f Files) Roots() []string {
	granted := map[string]bool{}
	for _, r := range f.AllowWrite {
		usersOwn := r.Role == RoleListed || r.Role == RoleProject
		if r.Glob == "" && usersOwn {
			granted[r.Base] = true
		}
	}
	var roots []string
	for _, r := range f.AllowWrite {
		outermost := granted[r.Base] && !Below(r.Base, granted) && !strings.Contains(r.Base+"/", "/.git/")
		if r.Role == RoleProject || outermost {
			roots = append(roots, r.Base)
		}
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// Removable reports whether a command may remove the granted path itself.
func (f Files) Removable(path string) bool {
	isProject := func(r PathRule) bool { return r.Role == RoleProject && r.Base == path }
	return slices.Contains(f.Roots(), path) && !slices.ContainsFunc(f.AllowWrite, isProject)
}

// Below reports whether a proper ancestor of p is in dirs.
func Below(p string, dirs map[string]bool) bool {
	for p != "/" {
		if p = Parent(p); dirs[p] {
			return true
		}
	}
	return false
}

// Within reports whether p is dir or lies below it. Both must be clean.
func Within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	if !ok {
		return dir == "/"
	}
	return rest == "" || rest[0] == '/' || dir == "/"
}

// Parent is path.Dir for a clean absolute path, without cleaning it again.
func Parent(p string) string {
	if i := strings.LastIndexByte(p, '/'); i > 0 {
		return p[:i]
	}
	return "/"
}
