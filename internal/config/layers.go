package config

import (
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/toolenv"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// layers chooses the tools' folders that commands may read but not write.
func (c *Config) layers(p *policy.Policy) []policy.Layer {
	if p.SRT || p.Engine.NoLayers.Value {
		return nil
	}
	matcher, apart := p.Matcher(), keptApart(p)
	var folders []string
	var add func(dir string)
	add = func(dir string) {
		switch {
		case matcher.Write(dir).Cause != policy.CauseOutside, slices.Contains(apart, dir):
		case slices.ContainsFunc(apart, func(path string) bool { return policy.Within(path, dir) }):
			for _, inner := range fspath.Subfolders(dir) {
				add(inner)
			}
		default:
			folders = append(folders, dir)
		}
	}
	for _, dir := range toolenv.Folders(c.Dirs) {
		add(dir)
	}
	return overlayable(folders, c.Dirs, p.Mounts)
}

// keptApart returns the paths that no layer may hold. Landlock's rights on a layer
// reach all that is mounted in it, so the guard could not have the last word on a
// writable folder there, nor Landlock hide a file in a reopened one. And a socket
// cannot be reached through an overlay.
func keptApart(p *policy.Policy) (paths []string) {
	for _, r := range slices.Concat(p.Files.AllowWrite, p.Network.UnixSockets) {
		if r.Role != policy.RolePrivate {
			paths = append(paths, r.Base)
		}
	}
	for _, r := range p.Files.AllowRead {
		hiddenInside := func(deny policy.PathRule) bool { return deny.Base != r.Base && policy.Within(deny.Base, r.Base) }
		hiddenAround := func(deny policy.PathRule) bool { return deny.Glob == "" && policy.Within(r.Base, deny.Base) }
		if slices.ContainsFunc(p.Files.DenyRead, hiddenInside) && slices.ContainsFunc(p.Files.DenyRead, hiddenAround) {
			paths = append(paths, r.Base)
		}
	}
	return paths
}
