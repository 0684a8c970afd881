// Package gitrules knows which files make git run a program, and which changes
// to them are harmless. It does no I/O.
package gitrules

import (
	"path"
	"strings"
)

// Part is what a name means to git.
type Part uint8

// The parts. All but DotGit have their meaning only directly in a git folder.
const (
	Ordinary  Part = iota
	DotGit         // a git folder, or a file that points to one
	Head           // makes its folder a git folder
	Config         // the repository's config
	Overlay        // a worktree's config
	CommonDir      // points to the git folder that holds config and hooks
	Hooks          // the folder of hooks
	Remotes        // an old way to define remotes, one in each file
)

// Names returns every name that has a meaning directly in a git folder, but HEAD.
func Names() []string {
	return []string{"config", "config.worktree", "commondir", "hooks", "remotes", "branches"}
}

// PartOf classifies a name, which must be in lower case.
func PartOf(name string) Part {
	switch name {
	case ".git":
		return DotGit
	case "head":
		return Head
	case "config":
		return Config
	case "config.worktree":
		return Overlay
	case "commondir":
		return CommonDir
	case "hooks":
		return Hooks
	case "remotes", "branches":
		return Remotes
	}
	return Ordinary
}

// IsFolder reports whether the folder dir counts as a git folder, given a test
// for whether it holds a file or a link under a name. Git also asks for
// "objects" and "refs", but takes sockets for them, and binding a socket is not
// a call that the guard sees.
func IsFolder(dir string, holds func(name string) bool) bool {
	return path.Base(dir) == ".git" || !HoldsBranches(dir) && holds("HEAD")
}

// HoldsBranches reports whether dir is where a remote's branches are kept. There
// HEAD stands beside branches that may be named "config" or "hooks/new".
func HoldsBranches(dir string) bool { return strings.Contains(dir+"/", "/refs/remotes/") }

// IsSample reports whether git ignores a file of this name among the hooks.
// Other names are no safer for being unknown to git: hooks source their neighbours.
func IsSample(name string) bool { return strings.HasSuffix(name, ".sample") }

// MaxPointer is the size of the largest pointer file that is checked.
const MaxPointer = 8 << 10

// Target returns the path in a DotGit or CommonDir file, or "" if git finds none
// there. It is not ok if the content cannot be judged.
func Target(part Part, content []byte) (target string, ok bool) {
	target = strings.TrimRight(string(content), "\r\n")
	if part == DotGit {
		// Other implementations of git are lenient about the spelling.
		rest, found := strings.CutPrefix(target, "gitdir: ")
		if !found {
			return "", len(content) <= MaxPointer && !strings.Contains(target, "gitdir")
		}
		target = rest
	}
	return target, len(content) <= MaxPointer && !strings.ContainsAny(target, "\x00\r\n") && target == strings.TrimSpace(target)
}
