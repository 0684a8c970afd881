//go:build linux

package planner

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// withoutMounts plans for the landlock engine. The mounts that other engines
// would make say where rights begin and end; what only a mount could do, fails.
func (b *builder) withoutMounts(devices []string) (plan.Landlock, error) {
	var tree plan.Tree
	for _, path := range slices.Sorted(maps.Keys(b.mounts))[1:] {
		m := *b.mounts[path]
		if err := b.needsNoMount(m); err != nil {
			return plan.Landlock{}, err
		}
		tree.Mounts = append(tree.Mounts, m)
	}
	for path := range b.hidden {
		b.hidden[path] = false
	}
	b.hidden["/dev"] = false
	l := b.rights(tree)
	l.Overwritten = append(devices, "/dev/ptmx", "/dev/pts")
	l.Readable = append(slices.DeleteFunc(l.Readable, func(p string) bool { return p == "/dev" }), shm)
	l.Readable = append(l.Readable, l.Overwritten...)
	return l, nil
}

// needsNoMount refuses a restriction inside a folder that Landlock grants whole.
func (b *builder) needsNoMount(m plan.Mount) error {
	if m.Kind == plan.Writable {
		return nil
	}
	for dir := m.Path; dir != "/"; {
		above := b.enclosing(policy.Parent(dir))
		dir = above.Path
		closed := m.Kind == plan.Hidden && (above.Kind == plan.Writable || isKernelTree(m.Path)) || b.private(above)
		// Other projects' temp folders hold no more than the rest of a writable /tmp.
		if closed && filepath.Base(m.Path) != filepath.Base(policy.Parent(b.Dirs.Temp)) {
			return fmt.Errorf("the landlock engine cannot make %s %s, since it lies in a folder that is granted whole; move it, or narrow that grant",
				m.Path, m.Kind)
		}
	}
	return nil
}
