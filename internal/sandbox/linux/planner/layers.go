//go:build linux

package planner

import (
	"maps"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// layerOf returns the layer that is mounted at or above p, if any.
func (b *builder) layerOf(p string) *plan.Mount {
	for _, l := range b.Policy.Layers {
		if m := b.mounts[l.Path]; m != nil && m.Kind == plan.Layered && policy.Within(p, l.Path) {
			return m
		}
	}
	return nil
}

// addLayer mounts a layer, on a placeholder if the user has no such folder.
func (b *builder) addLayer(l policy.Layer, above *plan.Mount) {
	if b.Failed[l.Path] == nil {
		b.mountOn(Placeholder{Path: l.Path, Root: policy.Parent(l.Path)}, plan.Mount{Kind: plan.Layered, Path: l.Path, Source: l.Base}, above)
	}
}

// showsLayer reports whether a mount is a layer, or a read-only part of one.
func (b *builder) showsLayer(m *plan.Mount) bool {
	for m.Kind == plan.ReadOnly && m.Path != "/" {
		m = b.enclosing(policy.Parent(m.Path))
	}
	return m.Kind == plan.Layered
}

// settledInLayer reports whether p, which lies in a layer, needs no mount.
func (b *builder) settledInLayer(p string, v policy.Verdict) bool {
	if v.Cause == policy.CauseHidden && b.hideInLayer(p, v.Rule, b.layerOf(p)) {
		b.exclude(p, nil, false)
		return true
	}
	return v.Cause == policy.CauseOutside
}

// hideInLayer makes a hidden path absent, and reports whether that is all it needs.
// The host could otherwise make it while the sandbox runs. A tool also takes a missing
// file of credentials better than one that it may not read.
func (b *builder) hideInLayer(p string, rule *policy.PathRule, layer *plan.Mount) (done bool) {
	if info, err := fspath.Lstat(p); err == nil {
		done = rule.Role == policy.RoleCredential && info.Mode.IsRegular()
	} else if done = missing(err); done {
		for policy.Parent(p) != layer.Path && !isFolder(policy.Parent(p)) {
			p = policy.Parent(p)
		}
		_, inTheWay := fspath.Type(p)
		done = !inTheWay
	}
	if done {
		b.absent[p] = true
	}
	return done
}

func isFolder(p string) bool {
	kind, _ := fspath.Type(p)
	return kind.IsDir()
}

// overlays returns one for each base of the layers that are mounted.
func (b *builder) overlays() (list []plan.Overlay) {
	folders, absent := map[string]map[string]bool{}, map[string][]string{}
	for _, p := range slices.Sorted(maps.Keys(b.absent)) {
		base := b.layerOf(p).Source
		absent[base] = append(absent[base], p[len(base):])
	}
	for _, l := range b.Policy.Layers {
		if b.layerOf(l.Path) != nil {
			folders[l.Base] = map[string]bool{}
		}
	}
	for _, base := range slices.Sorted(maps.Keys(folders)) {
		for _, name := range absent[base] {
			for dir := policy.Parent(name); dir != "/"; dir = policy.Parent(dir) {
				folders[base][dir] = true
			}
		}
		list = append(list, plan.Overlay{Base: base, Folders: slices.Sorted(maps.Keys(folders[base])), Absent: absent[base]})
	}
	return list
}
