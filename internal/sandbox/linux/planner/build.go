//go:build linux

// Package planner turns a final policy into a plan. It reads the disk and changes
// nothing: what has to be made or cleared there first, it returns as data.
package planner

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/placeholder"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// Draft is a plan, with what it needs of the host. It is fit to be carried out
// if its placeholders were held, and its leftovers gone, before it was made.
type Draft struct {
	Plan *plan.Plan

	Placeholders []Placeholder // mount points that must exist for as long as the sandbox
	Leftovers    []Placeholder // what a crashed run without the guard may have left
	Notices      []string      // for the user
}

// Placeholder is a path, and what to put there if nothing is.
type Placeholder struct {
	Path    string
	Shape   placeholder.Shape
	Root    string // an ancestor that exists
	Missing bool   // the plan assumes it, but it was not there
}

// Input is all that a plan is made from, besides the disk.
type Input struct {
	Policy         *policy.Policy // the final one
	Dirs           project.Dirs
	Dir            string
	Replace, Adapt map[string][]byte // as in an engine.Spec
	Features       plan.Features
	Console        string

	// Failed has the placeholders to do without, and why each could not be made.
	Failed map[string]error
}

// builder visits each path that a rule names, parents first, and adds a mount
// wherever the policy's answer differs from what the mounts above it give.
type builder struct {
	Input
	draft Draft

	files   policy.Files
	matcher *policy.Matcher
	opened  map[string]bool // bases of allowWrite patterns, which the guard narrows
	mounts  map[string]*plan.Mount
	hidden  map[string]bool // hidden outside the writable roots; true if a folder's mount covers it
	pins    map[string]bool
	absent  map[string]bool // hidden in a layer, by a whiteout
	links   []string        // that are readable in a hidden folder

	unfinished map[string]bool // see aboveMissingGrants
}

// Build plans the file system.
func Build(in Input) (*Draft, error) {
	features := in.Features
	b := &builder{
		Input: in, files: in.Policy.Files, matcher: in.Policy.Matcher(),
		opened: map[string]bool{}, hidden: map[string]bool{}, pins: map[string]bool{}, absent: map[string]bool{},
		mounts: map[string]*plan.Mount{"/": {Kind: plan.ReadOnly, Path: "/", Type: plan.Folder}},
	}
	for _, r := range b.files.AllowWrite {
		if features.Guard && r.Glob != "" {
			b.opened[r.Base] = true
		}
	}
	points := b.points()
	if features.Guard {
		b.listLeftovers(points)
	}
	if err := b.coverShared(points); err != nil {
		return nil, err
	}
	for _, p := range points {
		if err := b.place(p); err != nil {
			return nil, fmt.Errorf("plan the sandbox: %w", err)
		}
	}
	devices, err := devices(in.Policy.Engine.Devices)
	if err != nil {
		return nil, err
	}
	p := &plan.Plan{Features: features, Home: in.Dirs.Home, Files: in.Policy.Files, Network: in.Policy.Network}
	b.draft.Plan = p
	if features.Engine == plan.LandlockOnly {
		p.Landlock, err = b.withoutMounts(devices)
		return &b.draft, err
	}
	p.Tree = plan.Tree{
		Writable: b.mounts["/"].Kind == plan.Writable, Devices: devices, Console: in.Console,
		ReadOnlyProc: os.Geteuid() == 0, Pins: slices.Sorted(maps.Keys(b.pins)), Overlays: b.overlays(),
	}
	b.addStubs()
	b.markCovered()
	for _, path := range slices.Sorted(maps.Keys(b.mounts))[1:] {
		p.Tree.Mounts = append(p.Tree.Mounts, *b.mounts[path])
	}
	p.Landlock = b.rights(p.Tree)
	return &b.draft, nil
}

// Trial returns the plan of an empty sandbox, which shows whether an engine works.
func Trial(features plan.Features) *plan.Plan {
	return &plan.Plan{
		Features: features,
		Tree:     plan.Tree{Devices: []string{"/dev/null"}, ReadOnlyProc: os.Geteuid() == 0},
	}
}

// points returns the paths at which the policy's answer can change.
func (b *builder) points() []string {
	f := b.files
	points := slices.AppendSeq(slices.Collect(maps.Keys(b.opened)), maps.Keys(b.Replace))
	points = slices.AppendSeq(points, maps.Keys(b.Adapt))
	for _, l := range b.Policy.Layers {
		points = append(points, l.Path)
	}
	for _, rules := range [...][]policy.PathRule{f.AllowWrite, f.AllowRead, f.Unprotect, f.DenyWrite, f.DenyRead, f.Protect} {
		for _, r := range rules {
			if r.Glob == "" {
				points = append(points, r.Base)
			}
		}
	}
	points = append(append(points, b.Policy.Matches...), b.Dir, b.Dirs.Project)
	slices.Sort(points)
	return slices.Compact(points)
}

// listLeftovers names the placeholders that a run without the guard would make, children first.
func (b *builder) listLeftovers(points []string) {
	for _, p := range slices.Backward(points) {
		if !b.matcher.Granted(p) {
			continue
		}
		if _, exists := fspath.Type(p); !exists {
			continue
		}
		if v := b.matcher.Write(p); v.Cause != policy.CauseHidden || b.matcher.Sealed(p) {
			b.draft.Leftovers = append(b.draft.Leftovers, Placeholder{Path: p, Shape: closedShape(p, v.Rule)})
		}
	}
	for _, root := range b.files.Roots() {
		b.draft.Leftovers = append(b.draft.Leftovers, Placeholder{Path: root + "/.git"})
	}
}

// enclosing returns the mount that decides about p so far.
func (b *builder) enclosing(p string) *plan.Mount {
	for b.mounts[p] == nil {
		p = policy.Parent(p)
	}
	return b.mounts[p]
}

func (b *builder) notice(format string, path string, err error) {
	b.draft.Notices = append(b.draft.Notices, report.Escape(fmt.Sprintf(format, path, err)))
}
