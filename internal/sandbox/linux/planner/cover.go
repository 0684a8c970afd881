//go:build linux

package planner

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// coverShared handles the folders that the sandbox has its own of and that can
// still hold a project: /dev/shm, and /tmp under privateTmp. What the rules
// name in the host's is carried over, and the rest is out of sight.
func (b *builder) coverShared(points []string) error {
	covers := []string{shm}
	if b.Policy.Engine.PrivateTmp.Value {
		covers = append(covers, "/tmp")
	}
	for _, cover := range covers {
		for _, p := range points {
			rest, ok := strings.CutPrefix(p, cover+"/")
			name, _, _ := strings.Cut(rest, "/")
			if top := filepath.Join(cover, name); ok && b.mounts[top] == nil {
				if err := b.mount(plan.Mount{Kind: plan.ReadOnly, Path: top}, &plan.Mount{Kind: plan.Hidden}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// markCovered notes which mounts lie in a folder that is the sandbox's own.
func (b *builder) markCovered() {
	tmp := b.Policy.Engine.PrivateTmp.Value
	for p, m := range b.mounts {
		if dir := policy.Parent(p); dir == shm || tmp && dir == "/tmp" {
			m.MakePoint, m.Covered = true, m.Source != ""
		}
	}
	if tmp {
		temp := *b.enclosing(b.Dirs.Temp)
		b.mounts["/tmp"] = &plan.Mount{Kind: temp.Kind, Path: "/tmp", Type: plan.Folder, Source: temp.Source, Identity: temp.Identity, Covered: true}
	}
}

// addStubs gives each mount and readable link a way through the hidden folder that it lies in.
func (b *builder) addStubs() {
	stubs := map[*plan.Mount]map[string]plan.Stub{}
	listed := map[string]bool{}
	for _, path := range slices.AppendSeq(slices.Clone(b.links), maps.Keys(b.mounts)) {
		above := b.enclosing(policy.Parent(path))
		if above.Kind != plan.Hidden {
			continue
		}
		if stubs[above] == nil {
			stubs[above] = map[string]plan.Stub{}
		}
		set := stubs[above]
		// Deadbolt's own folders have an entry for every project, which no program asks for.
		own := b.matcher.Read(above.Path).Rule.Role == policy.RoleOwn
		if m := b.mounts[path]; m != nil {
			set[path] = plan.Stub{Path: path, Type: m.Type, Point: true}
		}
		for dir := policy.Parent(path); !listed[dir] && policy.Within(dir, above.Path); dir = policy.Parent(dir) {
			listed[dir] = true
			if dir != above.Path {
				set[dir] = plan.Stub{Path: dir, Type: plan.Folder, Search: true}
			}
			if own || above.Searchable {
				continue
			}
			for _, s := range listing(dir) {
				if _, ok := set[s.Path]; !ok {
					set[s.Path] = s
				}
			}
		}
	}
	for m, set := range stubs {
		for _, path := range slices.Sorted(maps.Keys(set)) {
			s := set[path]
			s.Path = path[len(m.Path)+1:]
			m.Stubs = append(m.Stubs, s)
		}
	}
}

func listing(dir string) []plan.Stub {
	entries, _ := fspath.List(dir) // without a listing the names are absent, which hides them too
	stubs := make([]plan.Stub, len(entries))
	for i, e := range entries {
		stubs[i].Path = filepath.Join(dir, e.Name)
		if e.Type.IsDir() {
			stubs[i].Type = plan.Folder
		} else if e.Type == os.ModeSymlink {
			if target, err := fspath.Readlink(stubs[i].Path); err == nil {
				stubs[i].Type, stubs[i].Target = plan.Link, target
			}
		}
	}
	return stubs
}

const shm = "/dev/shm"

// isKernelTree reports whether p is in /proc or /dev, which the sandbox has its own
// of. The files in /dev/shm are ordinary ones.
func isKernelTree(p string) bool {
	inShm := p != shm && policy.Within(p, shm)
	return !inShm && (policy.Within(p, "/proc") || policy.Within(p, "/dev"))
}
