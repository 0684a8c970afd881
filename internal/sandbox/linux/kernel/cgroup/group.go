//go:build linux

package cgroup

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
)

const prefix = "deadbolt-"

// Group is a cgroup of this program's making.
type Group struct{ lease lease.Lease }

// Make returns a group whose processes are all killed if together they need more than
// memory bytes, and which takes no more than that many tasks. Zero is no bound.
func (p Place) Make(memory int64, tasks int) (*Group, error) {
	if p.occupied {
		if err := p.vacate(); err != nil {
			return nil, err
		}
	}
	p.sweep()
	g, err := p.newGroup()
	if err != nil {
		return nil, err
	}
	if memory > 0 {
		err = errors.Join(g.set("memory.max", memory), g.set("memory.oom.group", 1), ifPresent(g.set("memory.swap.max", 0)))
	}
	if tasks = min(cmp.Or(tasks, p.tasks), cmp.Or(p.tasks, tasks)); tasks > 0 {
		err = errors.Join(err, ifPresent(g.set("pids.max", int64(tasks))))
	}
	if err != nil {
		g.Remove()
		return nil, err
	}
	return g, nil
}

// ifPresent is for a controller that the place need not have.
func ifPresent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// sweep removes the groups of programs that were killed.
func (p Place) sweep() {
	entries, _ := os.ReadDir(p.dir) // making one will fail too
	for _, e := range entries {
		rest, ours := strings.CutPrefix(e.Name(), prefix)
		if _, err := strconv.ParseUint(rest, 10, 64); ours && err == nil {
			dir := filepath.Join(p.dir, e.Name())
			lease.Unheld(dir, func() { _ = unix.Rmdir(dir) }) // refused while it has a process
		}
	}
}

func (p Place) newGroup() (*Group, error) {
	for {
		dir, err := os.MkdirTemp(p.dir, prefix)
		if err != nil {
			return nil, err
		}
		held, err := lease.Take(dir, os.O_RDONLY, lease.Shared)
		if swept := errors.Is(err, fs.ErrNotExist); swept {
			continue
		} else if err != nil {
			return nil, errors.Join(err, unix.Rmdir(dir))
		}
		g := &Group{held}
		// Java and Go size their heaps and threads by what they read there.
		if err := held.Chmod(0o755); err != nil {
			g.Remove()
			return nil, err
		}
		return g, nil
	}
}

func (g *Group) set(name string, value int64) error {
	return write(g.lease.Name(), name, strconv.FormatInt(value, 10))
}

// Entrance opens the file to which a process writes "0" to join the group.
func (g *Group) Entrance() (*os.File, error) {
	return os.OpenFile(filepath.Join(g.lease.Name(), "cgroup.procs"), os.O_WRONLY, 0)
}

// OutOfMemory reports whether its processes were killed at its own limit, and not
// because the machine ran out.
func (g *Group) OutOfMemory() bool {
	events := words(g.lease.Name(), "memory.events")
	happened := func(name string) bool {
		i := slices.Index(events, name)
		return i >= 0 && i+1 < len(events) && events[i+1] != "0"
	}
	return happened("oom") && happened("oom_kill")
}

// Remove leaves a group that still has a process to a later sweep.
func (g *Group) Remove() {
	_ = unix.Rmdir(g.lease.Name())
	g.lease.Release()
}
