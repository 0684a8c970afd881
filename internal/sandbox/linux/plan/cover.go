//go:build linux

package plan

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// coverShared handles the folders that the sandbox has its own of and that can
// still hold a project: /dev/shm, and /tmp under privateTmp. What the rules
// name in the host's is carried over, and the rest is out of sight.
func (b *builder) coverShared(points []string) error {
	covers := []string{shm}
	if b.spec.Policy.Engine.PrivateTmp.Value {
		covers = append(covers, "/tmp")
	}
	for _, cover := range covers {
		for _, p := range points {
			rest, ok := strings.CutPrefix(p, cover+"/")
			name, _, _ := strings.Cut(rest, "/")
			if top := filepath.Join(cover, name); ok && b.mounts[top] == nil {
				if err := b.mount(Mount{Kind: ReadOnly, Path: top}, &Mount{Kind: Hidden}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// markCovered notes which mounts lie in a folder that is the sandbox's own.
func (b *builder) markCovered() {
	tmp := b.spec.Policy.Engine.PrivateTmp.Value
	for p, m := range b.mounts {
		if dir := policy.Parent(p); dir == shm || tmp && dir == "/tmp" {
			m.MakePoint, m.Covered = true, m.Source != ""
		}
	}
	if tmp {
		temp := *b.enclosing(b.spec.Site.Temp)
		b.mounts["/tmp"] = &Mount{Kind: temp.Kind, Path: "/tmp", Type: Folder, Source: temp.Source, Identity: temp.Identity, Covered: true}
	}
}

// addStubs gives each mount and readable link a way through the hidden folder that it lies in.
func (b *builder) addStubs() {
	stubs := map[*Mount]map[string]Stub{}
	listed := map[string]bool{}
	for _, path := range slices.AppendSeq(slices.Clone(b.links), maps.Keys(b.mounts)) {
		above := b.enclosing(policy.Parent(path))
		if above.Kind != Hidden {
			continue
		}
		if stubs[above] == nil {
			stubs[above] = map[string]Stub{}
		}
		set := stubs[above]
		// Deadbolt's own folders have an entry for every project, which no program asks for.
		own := b.matcher.Read(above.Path).Rule.Role == policy.RoleOwn
		if m := b.mounts[path]; m != nil {
			set[path] = Stub{Path: path, Type: m.Type, Point: true}
		}
		for dir := policy.Parent(path); !listed[dir] && policy.Within(dir, above.Path); dir = policy.Parent(dir) {
			listed[dir] = true
			if dir != above.Path {
				set[dir] = Stub{Path: dir, Type: Folder, Search: true}
			}
			if own {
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

func listing(dir string) []Stub {
	entries, _ := os.ReadDir(dir) // without a listing the names are absent, which hides them too
	stubs := make([]Stub, len(entries))
	for i, e := range entries {
		stubs[i].Path = filepath.Join(dir, e.Name())
		if e.IsDir() {
			stubs[i].Type = Folder
		} else if e.Type() == os.ModeSymlink {
			if target, err := os.Readlink(stubs[i].Path); err == nil {
				stubs[i].Type, stubs[i].Target = Link, target
			}
		}
	}
	return stubs
}
