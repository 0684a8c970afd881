// Package gitrules knows which files make git run a program, and which changes
// to them are harmless. It does no I/O.
package gitrules

import (
	"path"
	"strings"
)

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

// HasStore reports whether a folder has any of the other things that git looks
// for beside a HEAD, given a test for whether a name exists in it.
func HasStore(exists func(name string) bool) bool {
	return exists("objects") || exists("refs") || exists("commondir")
}

// MayBeHead reports whether git, or another program that reads repositories,
// could take a file that starts like this for a HEAD.
func MayBeHead(content []byte) bool {
	const sha1Digits = 40
	text := strings.TrimLeft(string(content), " \t\r\n\xef\xbb\xbf")
	return strings.HasPrefix(text, "ref:") || len(text) >= sha1Digits && strings.Trim(text[:sha1Digits], "0123456789abcdefABCDEF") == ""
}

// MaxPointer is the size of the largest pointer file that is checked.
const MaxPointer = 8 << 10

// Target returns the path in a DotGit file or in one that holds only a path, or "" if git finds none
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
