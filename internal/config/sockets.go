package config

import (
	"cmp"
	"io/fs"
	"os"
	"path"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// revealSockets makes each listed socket readable, and nothing beside it. Agents
// keep theirs next to the keys, in ~/.ssh and ~/.gnupg, which a mount would cover.
func revealSockets(p *policy.Policy) {
	for _, rule := range p.Network.UnixSockets {
		for _, name := range socketsUnder(rule) {
			p.Files.AllowRead = append(p.Files.AllowRead, policy.PathRule{Base: name, Source: rule.Source})
		}
	}
}

// socketsUnder returns the sockets that a rule names, or that lie directly in its folder.
func socketsUnder(rule policy.PathRule) []string {
	info, err := fspath.Lstat(rule.Base)
	if err != nil || !path.IsAbs(rule.Base) {
		return nil
	}
	if info.Mode.Type() == fs.ModeSocket && rule.Glob == "" {
		return []string{rule.Base}
	}
	pattern := cmp.Or(rule.Glob, "*")
	return fspath.ObserveNames("sockets that match "+pattern, rule.Base, func(dir string) (sockets []string) {
		// What cannot be listed stays hidden.
		_ = doublestar.GlobWalk(os.DirFS(dir), pattern, func(name string, entry fs.DirEntry) error {
			if entry.Type() == fs.ModeSocket {
				sockets = append(sockets, path.Join(dir, name))
			}
			return nil
		}, doublestar.WithNoFollow())
		return sockets
	})
}
