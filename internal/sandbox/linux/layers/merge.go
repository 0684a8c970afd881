//go:build linux

package layers

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/scratch"
)

// compact merges each unused slot into an unused one below it, and returns what is
// left. The stack shows the same after each step, so a crash loses nothing.
func compact(slots []slot) (left []slot, err error) {
	if len(slots) < 2 {
		return slots, nil
	}
	belowUnused := false
	for _, s := range slots {
		unused := false
		lease.Unheld(string(s), func() { unused = true })
		if !unused || !belowUnused {
			left, belowUnused = append(left, s), unused
			continue
		}
		if err := s.mergeInto(left[len(left)-1], len(left) == 1); err != nil {
			return nil, fmt.Errorf("merge %s: %w", s, err)
		}
	}
	return left, nil
}

func (s slot) mergeInto(below slot, lowest bool) error {
	if err := errors.Join(os.MkdirAll(s.files(), 0o700), os.MkdirAll(below.files(), 0o700)); err != nil {
		return err
	}
	from, err := openFolder(s.files())
	if err != nil {
		return err
	}
	defer from.close()
	to, err := openFolder(below.files())
	if err != nil {
		return err
	}
	defer to.close()
	if err := (merge{from, to, "", lowest, false}).run(); err != nil {
		return err
	}
	return scratch.RemoveTree(string(s))
}

// merge moves the entries of one folder to its counterpart in the slot below.
type merge struct {
	from, to folder
	path     string // that they stand for
	lowest   bool   // only the user's folder lies below
	opaque   bool   // nothing does
}

func (m merge) run() error {
	for _, name := range m.from.names(-1) {
		if err := m.entry(name); err != nil {
			return err
		}
	}
	return nil
}

func (m merge) entry(name string) error {
	newer, _ := m.from.stat(name)
	older, clash := m.to.stat(name)
	if isFolder(newer) {
		if err := m.from.unlock(name, newer); err != nil {
			return err
		}
	}
	if isFolder(newer) && isFolder(older) {
		if merged, err := m.subfolder(name, older); err != nil || merged {
			return errors.Join(err, m.to.chmod(name, newer.Mode))
		}
	}
	if clash {
		if err := m.to.remove(name); err != nil {
			return err
		}
	}
	// The kernel would list a whiteout that has nothing to conceal.
	if isWhiteout(newer) && !m.hasBelow(name) {
		return nil
	}
	if err := unix.Renameat(int(m.from), name, int(m.to), name); err != nil || !isFolder(newer) || newer.Mode&0o700 == 0o700 {
		return err
	}
	return m.to.chmod(name, newer.Mode)
}

func (m merge) hasBelow(name string) bool {
	_, err := os.Lstat(m.path + "/" + name)
	return !m.opaque && (!m.lowest || err == nil)
}

// subfolder merges two folders, unless the newer one conceals the older.
func (m merge) subfolder(name string, older unix.Stat_t) (merged bool, err error) {
	from, err := m.from.open(name)
	if err != nil {
		return false, err
	}
	defer from.close()
	if from.opaque() {
		return false, nil
	}
	if err := m.to.unlock(name, older); err != nil {
		return false, err
	}
	to, err := m.to.open(name)
	if err != nil {
		return false, err
	}
	defer to.close()
	return true, merge{from, to, m.path + "/" + name, m.lowest, m.opaque || to.opaque()}.run()
}
