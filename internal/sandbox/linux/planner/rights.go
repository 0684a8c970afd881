//go:build linux

package planner

import (
	"maps"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// rights derives the Landlock rules from the mounts.
func (b *builder) rights(tree plan.Tree) plan.Landlock {
	l := plan.Landlock{Native: []string{shm}, Readable: []string{"/dev", "/proc"}, Overwritten: []string{"/dev", "/proc"}}

	// statfs would not do: some 9p servers pass on the type of their own disk.
	for _, m := range b.Policy.Mounts {
		if m.Type == "9p" {
			l.Uncached = append(l.Uncached, m.Point)
		}
	}

	// A mount falls off a file that the host replaces, and cannot be put on one
	// that does not exist yet. Landlock only grants, so for those the folders on
	// the way are split and everything else in them is granted.
	split := map[string]bool{}
	for p, covered := range b.hidden {
		for !covered && p != "/" {
			p = policy.Parent(p)
			covered, split[p] = split[p], true
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(split)) {
		if b.enclosing(dir).Kind != plan.Hidden {
			l.Split = append(l.Split, dir)
		}
	}
	l.Excluded = slices.AppendSeq(slices.Collect(maps.Keys(b.hidden)), maps.Keys(split))
	slices.Sort(l.Excluded)

	root := *b.mounts["/"]
	for _, m := range append([]plan.Mount{root}, tree.Mounts...) {
		if m.Kind == plan.Layered || m.Kind == plan.Writable && b.private(&m) {
			l.Native = append(l.Native, m.Path)
		} else if m.Kind == plan.Writable {
			l.Guarded = append(l.Guarded, m.Path)
		}
		if m.Kind != plan.Hidden && m.Type != plan.Link && !split[m.Path] {
			l.Readable = append(l.Readable, m.Path)
		}
	}
	return l
}
