package policy

import (
	"io/fs"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// Disk is all that a Judge needs to know about the file system.
type Disk struct {
	// Resolve returns a path without its links, and where each of them was.
	Resolve func(path string) (resolved string, links []string)

	// Type returns the type bits of what is at a resolved path, if anything is.
	Type func(path string) (mode fs.FileMode, exists bool)

	// Git reads repositories' files. Without it, only their names count.
	Git *gitrules.Disk

	FoldsCase bool
}

// Answer is what becomes of a command's attempt to use a path.
type Answer struct {
	// Path has its links resolved. If a hidden link bars the way, it is that link.
	Path string
	Verdict

	// Intended is what the rules say. It differs from Verdict where the engine
	// cannot apply one of them to this path.
	Intended Verdict

	// Replaced is set where the command sees the file without its secrets, and
	// says why.
	Replaced *PathRule
}

// Judge answers for a path as a run would. Whoever tells a user or an agent
// about a path asks it. The engines enforce the two things that it combines:
// a Matcher for the same policy, and gitrules.Locate.
type Judge struct {
	*Matcher
	policy   *Policy
	disk     Disk
	replaced *pathSet
	matches  map[string]bool
}

// NewJudge keeps p, which must be final and must not change afterwards.
func NewJudge(p *Policy, disk Disk) *Judge {
	fold := p.Abilities.FoldsCase || disk.FoldsCase
	j := &Judge{
		Matcher: NewMatcher(p.Files, fold), policy: p, disk: disk,
		replaced: newPathSet(p.Replaced, fold), matches: make(map[string]bool, len(p.Matches)),
	}
	for _, path := range p.Matches {
		j.matches[j.replaced.key(path)] = true
	}
	return j
}

// Policy returns the final policy that j answers by.
func (j *Judge) Policy() *Policy { return j.policy }

// Read answers for reading an absolute path. For one that does not exist, it
// answers as if it did.
func (j *Judge) Read(path string) Answer {
	return j.follow(path, func(path string) Answer {
		if rule := j.replaced.naming(path); rule != nil {
			return Answer{Path: path, Replaced: rule}
		}
		v := j.Matcher.Read(path)
		a := Answer{Path: path, Verdict: v, Intended: v}
		if j.exists(path) && !j.policy.Abilities.ChecksReads {
			a.Verdict = j.Matcher.Read(j.mountPoint(path))
		}
		return a
	})
}

// Write answers for making, changing or removing an absolute path.
func (j *Judge) Write(path string) Answer {
	return j.follow(path, func(path string) Answer {
		v := j.Matcher.Write(path)
		if rule := j.replaced.naming(path); rule != nil && v.Allowed() {
			v = Verdict{CauseHidden, rule}
		}
		a := Answer{Path: path, Verdict: j.enforcedWrite(path, v), Intended: j.withRepositories(path, v, RecognisesByContent)}
		a.Verdict = j.withRepositories(path, a.Verdict, j.policy.Abilities.Repositories)
		if !a.Allowed() && !a.Intended.Allowed() {
			a.Verdict = a.Intended // the reason that would remain on any engine
		}
		return a
	})
}

// enforcedWrite returns what the engine makes of v, the rules' verdict on path.
func (j *Judge) enforcedWrite(path string, v Verdict) Verdict {
	switch can := j.policy.Abilities; {
	case j.replaced.naming(path) != nil:
		return v
	case !can.ChecksWrites:
		return j.Matcher.Write(j.mountPoint(path))
	case !can.ChecksReads:
		// Nothing can be made under the mount that hides a folder.
		if covered := j.Matcher.Read(j.mountPoint(path)); !covered.Allowed() {
			return covered
		}
	}
	return v
}

// follow answers for where path leads, unless a link on the way is hidden.
func (j *Judge) follow(path string, answer func(resolved string) Answer) Answer {
	resolved, links := j.disk.Resolve(path)
	a := answer(resolved)
	if a.Cause == CauseHidden {
		return a
	}
	for _, link := range links {
		// A link gets no mount of its own, so only its folder can hide it.
		if v := j.Matcher.Read(link); !v.Allowed() && !j.Matcher.Read(Parent(link)).Allowed() {
			return Answer{Path: link, Verdict: v, Intended: v}
		}
	}
	return a
}

func (j *Judge) exists(path string) bool {
	_, exists := j.disk.Type(path)
	return exists
}

// mountPoint returns the nearest path at or above p that an engine knows at the
// start. Without a check of each access, the verdict there holds for all below.
func (j *Judge) mountPoint(p string) string {
	for p != "/" && !j.knownAtStart(p) {
		p = Parent(p)
	}
	return p
}

func (j *Judge) knownAtStart(p string) bool {
	names := func(s *pathSet) bool {
		rule := s.naming(p)
		return rule != nil && rule.Glob == ""
	}
	switch {
	case j.matches[j.replaced.key(p)]:
		return true
	case slices.ContainsFunc([]*pathSet{j.allowWrite, j.denyWrite, j.protect, j.unprotect}, names):
		return true // it gets a placeholder if it is missing
	case names(j.denyRead), names(j.allowRead):
		return j.exists(p) || j.Sealed(p)
	}
	return false
}
