//go:build darwin || linux

package macos

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// grants makes the granted folders that are missing, since the command may not
// write their parents. Each run shares a lock on an empty one, so that the run
// that made it does not remove it under another.
type grants struct {
	made   []string // parents first
	leases []lease.Lease
}

func (g *grants) prepare(files policy.Files, notice func(string)) {
	matcher := policy.NewMatcher(files, true)
	for _, r := range files.AllowWrite {
		dir := r.Base
		if r.Glob == "" && !fspath.MeansFolder(dir) {
			dir = policy.Parent(dir)
		}
		if r.Role != policy.RoleListed || matcher.Sealed(r.Base) || matcher.Write(policy.Parent(dir)).Allowed() {
			continue
		}
		if err := g.hold(dir); err != nil {
			notice(report.Escape(fmt.Sprintf("%s stays unwritable: %v", r.Base, err)))
		}
	}
}

func (g *grants) hold(dir string) error {
	if err := g.make(dir); err != nil {
		return err
	}
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil // no run has made a folder that it cannot open
	}
	if names, _ := f.Readdirnames(1); len(names) > 0 {
		return f.Close()
	}
	if held, err := lease.Adopt(f, lease.TryShared); err == nil {
		g.leases = append(g.leases, held)
	}
	return nil
}

func (g *grants) make(dir string) error {
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := g.make(policy.Parent(dir)); err != nil {
		return err
	}
	err := os.Mkdir(dir, 0o755)
	if err == nil {
		g.made = append(g.made, dir)
	} else if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// release removes what it made, unless that has been filled or another run uses it.
func (g *grants) release() {
	for _, held := range g.leases {
		held.Release()
	}
	for _, dir := range slices.Backward(g.made) {
		lease.Unheld(dir, func() { _ = unix.Rmdir(dir) }) // refused unless it is empty
	}
	*g = grants{}
}
