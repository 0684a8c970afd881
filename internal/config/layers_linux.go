package config

import (
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/mountinfo"
)

// overlayable returns those of the folders that the kernel can lay an overlay on.
func overlayable(folders []string, s project.Dirs, mounts []policy.Mount) (layers []policy.Layer) {
	table := make(mountinfo.Table, len(mounts))
	for i, m := range mounts {
		table[i] = mountinfo.Mount{Point: m.Point, Type: m.Type}
	}
	// Other disks cannot keep an overlay's changes, or may drop a name that has a mount on it.
	local := func(path string) bool {
		return slices.Contains([]string{"ext4", "ext3", "xfs", "btrfs", "f2fs", "zfs", "bcachefs", "tmpfs"}, table.Of(path).Type)
	}
	if !local(s.Cache) {
		return nil
	}
	// In a user namespace, an overlay must not uncover what a mount conceals.
	plain := func(dir string) bool {
		return local(dir) && !slices.ContainsFunc(table, func(m mountinfo.Mount) bool { return m.Point != dir && policy.Within(m.Point, dir) })
	}
	wholeHome := plain(s.Home)
	for _, dir := range folders {
		if wholeHome && policy.Within(dir, s.Home) {
			layers = append(layers, policy.Layer{Path: dir, Base: s.Home})
		} else if plain(dir) {
			layers = append(layers, policy.Layer{Path: dir, Base: dir})
		}
	}
	return layers
}
