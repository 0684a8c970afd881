//go:build linux

package plan

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// withoutMounts plans for the landlock engine. The mounts that other engines
// would make say where rights begin and end; what only a mount could do, fails.
func (b *builder) withoutMounts(devices []string) (Landlock, error) {
	var tree Tree
	for _, path := range slices.Sorted(maps.Keys(b.mounts))[1:] {
		m := *b.mounts[path]
		if m.Kind == Replaced {
			m.Kind = Hidden
			b.spec.Notice(path + " is hidden: the landlock engine cannot show it with its secrets taken out")
		}
		if err := b.needsNoMount(m); err != nil {
			return Landlock{}, err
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
func (b *builder) needsNoMount(m Mount) error {
	if m.Kind == Writable {
		return nil
	}
	for dir := m.Path; dir != "/"; {
		above := b.enclosing(policy.Parent(dir))
		dir = above.Path
		closed := m.Kind == Hidden && (above.Kind == Writable || kernels(m.Path)) || b.private(above)
		// Other projects' temp folders hold no more than the rest of a writable /tmp.
		if closed && filepath.Base(m.Path) != filepath.Base(policy.Parent(b.spec.Site.Temp)) {
			return fmt.Errorf("the landlock engine cannot make %s %s, since it lies in a folder that is granted whole; move it, or narrow that grant",
				m.Path, m.Kind)
		}
	}
	return nil
}
