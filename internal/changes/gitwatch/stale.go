package gitwatch

import (
	"path"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
)

// Without the guard no refused write is seen. What git meant to write is worked
// out from the index, and from the commits that the command names.

// mostOperations bounds the times that git is asked.
const mostOperations = 4

// inference is that work for one command.
type inference struct {
	*Watch
	git      hostgit.Git
	closed   func(file string) bool
	restaged bool // the index has other entries than before
	certain  bool // a stale file is one of those
	stale    []string
}

func (in *inference) add(name string) bool {
	file := path.Join(in.repo.Top, name)
	closed := len(in.stale) < maxDenials && in.closed(file)
	if closed {
		in.stale = append(in.stale, file)
	}
	return closed
}

// mayHaveCheckedOut also notices a git that an alias or another program has run.
func (w *Watch) mayHaveCheckedOut(all []operation) bool {
	moved := w.changed("HEAD") || w.changed("ORIG_HEAD")
	return slices.ContainsFunc(all, operation.checksOut) || moved && !slices.ContainsFunc(all, operation.onlyStages)
}

func (in *inference) run(all []operation) {
	checkouts := slices.DeleteFunc(slices.Clone(all), func(o operation) bool { return !o.checksOut() })
	stages := slices.ContainsFunc(all, operation.onlyStages)
	old, oldErr := in.parseIndex(in.index)
	now, err := in.readIndex("index")
	if oldErr == nil && err == nil && old.Shared+now.Shared == "" {
		in.compare(old, now, checkouts, stages)
	}
	for _, o := range checkouts[:min(len(checkouts), mostOperations)] {
		for _, name := range in.pending(o) {
			in.add(name)
		}
	}
	slices.Sort(in.stale)
	in.stale = slices.Compact(in.stale)
}

// compare finds the files that git has entered in the index, or dropped from it,
// and not changed to match. It also finds the edits that git failed to discard.
func (in *inference) compare(old, now *gitindex.Index, checkouts []operation, stages bool) {
	before := make(map[string]gitindex.Entry, len(old.Entries))
	for _, e := range old.Entries {
		before[e.Path] = e
	}
	for _, e := range now.Entries {
		was, file := before[e.Path], path.Join(in.repo.Top, e.Path)
		delete(before, e.Path)
		restaged := was.ID != e.ID || was.Mode != e.Mode
		in.restaged = in.restaged || restaged
		discarded := slices.ContainsFunc(checkouts, func(o operation) bool { return o.discards(file, in.repo.Top) })
		checkedOut := restaged && !stages
		toBeWritten := discarded || checkedOut
		if stale := toBeWritten && e.InWorkTree() && !e.Describes(lstat(file)); stale && in.add(e.Path) {
			in.certain = in.certain || restaged
		}
	}
	for name, e := range before {
		in.restaged = true
		if !stages && e.InWorkTree() && lstat(path.Join(in.repo.Top, name)) != nil && in.add(name) {
			in.certain = true
		}
	}
}

// pending returns the files that an operation has still to change. It has none once
// it has succeeded.
func (in *inference) pending(o operation) []string {
	var target string
	switch {
	case o.verb == "pull":
		target = "FETCH_HEAD"
	case o.verb == "stash":
		// A pop that has succeeded leaves the stash before it.
		if !among(o.action(), "pop apply") || in.changed("refs/stash") {
			return nil
		}
		return in.differences("stash^", "stash")
	case o.has("--abort --continue --skip --quit --"):
		return nil
	case len(o.operands) == 0 && among(o.verb, "merge rebase"):
		target = "@{upstream}"
	case len(o.operands) == 1 || o.verb == "rebase" && len(o.operands) > 0:
		target = o.operands[0]
	default:
		return nil
	}
	if in.restaged && strings.ContainsAny(target, "~^@") && !strings.Contains(target, "@{u") {
		return nil // it may no longer name the same commit
	}
	switch o.verb {
	case "merge", "pull":
		incoming := in.differences("--merge-base", "HEAD", target)
		return intersection(incoming, func() []string { return in.differences("HEAD", target) })
	case "rebase":
		if _, err := in.git.Output(in.repo.GitDir, "", "merge-base", "--is-ancestor", target, "HEAD"); err == nil {
			return nil
		}
		return in.differences("HEAD", target)
	case "cherry-pick", "revert":
		return in.differences(target+"^", target)
	case "checkout", "switch", "reset":
		if names := in.differences("HEAD", target); names != nil {
			return names
		}
		return in.differences("HEAD", "origin/"+target)
	}
	return nil
}

// differences returns nil if git does not know the commits.
func (in *inference) differences(commits ...string) []string {
	args := slices.Concat([]string{"diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules"}, commits, []string{"--"})
	out, err := in.git.Output(in.repo.GitDir, "", args...)
	if err != nil {
		return nil
	}
	return append([]string{}, strings.FieldsFunc(out, func(c rune) bool { return c == 0 })...)
}

// intersection takes sorted lists, and asks for the second only if it needs it.
func intersection(names []string, others func() []string) []string {
	if len(names) == 0 {
		return nil
	}
	second := others()
	return slices.DeleteFunc(names, func(name string) bool {
		_, found := slices.BinarySearch(second, name)
		return !found
	})
}
