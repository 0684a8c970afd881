//go:build linux

package plan

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/placeholder"
)

// builder visits each path that a rule names, parents first, and adds a mount
// wherever the policy's answer differs from what the mounts above it give.
type builder struct {
	spec     *engine.Spec
	features Features
	held     *placeholder.Set

	files   policy.Files
	matches []string // of the patterns
	matcher *policy.Matcher
	opened  map[string]bool // bases of allowWrite patterns, which the guard narrows
	mounts  map[string]*Mount
	hidden  map[string]bool // hidden outside the writable roots; true if a folder's mount covers it
	pins    map[string]bool
	links   []string // that are readable in a hidden folder

	unfinished map[string]bool // see aboveMissingGrants
}

// Build plans the file system for spec. It adds the mount points that it has to
// make to held, which the caller releases after the run, or after an error.
func Build(spec *engine.Spec, features Features, held *placeholder.Set) (*Plan, error) {
	b := &builder{
		spec: spec, features: features, held: held,
		opened: map[string]bool{}, hidden: map[string]bool{}, pins: map[string]bool{},
		mounts: map[string]*Mount{"/": {Kind: ReadOnly, Path: "/", Type: Folder}},
	}
	b.expandRules()
	points := b.points()
	if features.Guard {
		b.sweep(points)
	}
	if err := b.coverShared(points); err != nil {
		return nil, err
	}
	for _, p := range points {
		if err := b.place(p); err != nil {
			return nil, fmt.Errorf("plan the sandbox: %w", err)
		}
	}
	devices, err := devices(spec.Policy.Engine.Devices)
	if err != nil {
		return nil, err
	}
	p := &Plan{Features: features, Home: spec.Site.Home, Files: spec.Policy.Files, Network: spec.Policy.Network}
	if features.Engine == LandlockOnly {
		p.Landlock, err = b.withoutMounts(devices)
		return p, err
	}
	p.Tree = Tree{
		Writable: b.mounts["/"].Kind == Writable, Devices: devices, Console: console(spec.Files),
		ReadOnlyProc: os.Geteuid() == 0, Pins: slices.Sorted(maps.Keys(b.pins)),
	}
	b.addStubs()
	b.markCovered()
	for _, path := range slices.Sorted(maps.Keys(b.mounts))[1:] {
		p.Tree.Mounts = append(p.Tree.Mounts, *b.mounts[path])
	}
	p.Landlock = b.rights(p.Tree)
	return p, nil
}

// Trial returns the plan of an empty sandbox, which shows whether an engine works.
func Trial(features Features) *Plan {
	return &Plan{
		Features: features,
		Tree:     Tree{Devices: []string{"/dev/null"}, ReadOnlyProc: os.Geteuid() == 0},
	}
}

// expandRules finds what the patterns match now. The guard needs no such search
// for writes, since it judges each one as it happens.
func (b *builder) expandRules() {
	f := b.spec.Policy.Files
	search := func(rules []policy.PathRule, closing bool) []policy.PathRule {
		matches, implied := expand(rules, closing)
		b.matches = append(b.matches, matches...)
		return append(slices.Clip(rules), implied...)
	}
	f.AllowRead, f.DenyRead = search(f.AllowRead, false), search(f.DenyRead, true)
	if b.features.Guard {
		for _, r := range f.AllowWrite {
			if r.Glob != "" {
				b.opened[r.Base] = true
			}
		}
	} else {
		f.AllowWrite, f.DenyWrite, f.Protect = search(f.AllowWrite, false), search(f.DenyWrite, true), search(f.Protect, true)
		for _, root := range f.Roots() {
			if fspath.MeansFolder(root) {
				f.Protect = append(f.Protect, repo.RulesBelow(root)...)
			}
		}
	}
	b.files, b.matcher = f, policy.NewMatcher(f, false)
}

// points returns the paths at which the policy's answer can change.
func (b *builder) points() []string {
	f := b.files
	points := slices.AppendSeq(slices.Collect(maps.Keys(b.opened)), maps.Keys(b.spec.Replace))
	points = slices.AppendSeq(points, maps.Keys(b.spec.Adapt))
	for _, rules := range [...][]policy.PathRule{f.AllowWrite, f.AllowRead, f.Unprotect, f.DenyWrite, f.DenyRead, f.Protect} {
		for _, r := range rules {
			if r.Glob == "" {
				points = append(points, r.Base)
			}
		}
	}
	points = append(append(points, b.matches...), b.spec.Dir, b.spec.Site.Project)
	slices.Sort(points)
	return slices.Compact(points)
}

// sweep clears what a crashed run without the guard has left.
func (b *builder) sweep(points []string) {
	for _, p := range slices.Backward(points) {
		if !b.matcher.Granted(p) {
			continue
		}
		if v := b.matcher.Write(p); v.Cause != policy.CauseHidden || b.matcher.Sealed(p) {
			placeholder.Sweep(p, closedShape(p, v.Rule))
		}
	}
	for _, root := range b.files.Roots() {
		placeholder.Sweep(root+"/.git", placeholder.Shape{})
	}
}

// enclosing returns the mount that decides about p so far.
func (b *builder) enclosing(p string) *Mount {
	for b.mounts[p] == nil {
		p = policy.Parent(p)
	}
	return b.mounts[p]
}
