package gitrules

import (
	"path"
	"strings"
)

// Locate says what git makes of a path in lower case, and how far below the
// part's own name the path lies. mayBeGitFolder asks about dir, which lies up
// levels above the path's own folder.
//
// Head is returned wherever that name could make a git folder, even of one that
// is one already.
func Locate(folded string, mayBeGitFolder func(up int, dir string) bool) (part Part, depth int) {
	for up, at := 0, folded; at != "/"; up++ {
		slash := strings.LastIndexByte(at, '/')
		dir := at[:max(1, slash)]
		if part := PartOf(at[slash+1:]); (part == Hooks || part == Remotes) && mayBeGitFolder(up, dir) {
			return part, up
		}
		at = dir
	}
	switch part, dir := PartOf(path.Base(folded)), path.Dir(folded); part {
	case DotGit:
		return part, 0
	case Head:
		if !HoldsBranches(dir) {
			return part, 0
		}
	case Config, Overlay, CommonDir:
		if mayBeGitFolder(0, dir) {
			return part, 0
		}
	default:
	}
	return Ordinary, 0
}

// InStorage reports whether a path in lower case lies directly in a git folder, or
// at any depth in its storage. The function is as for Locate.
func InStorage(folded string, mayBeGitFolder func(up int, dir string) bool) bool {
	for up, at := 0, folded; at != "/"; up++ {
		slash := strings.LastIndexByte(at, '/')
		dir := at[:max(1, slash)]
		if (up == 0 || IsStorage(at[slash+1:])) && mayBeGitFolder(up, dir) {
			return true
		}
		at = dir
	}
	return false
}
