//go:build linux || darwin

package changes

import (
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/held"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// A command's held changes are a part of what it did. Left to wait after an undo, they
// would do it again at the next review.

func (u *Undo) heldStore() *held.Store { return held.NewStore(u.store.dirs, u.store.policy) }

func (u *Undo) takesBack(c *held.Change) bool {
	within := func(dir string) bool { return policy.Within(c.Path, dir) }
	return slices.Contains(numbersOf(u.targets), c.Number) && (len(u.which.Paths) == 0 || slices.ContainsFunc(u.which.Paths, within))
}

// Held names the held changes that DropHeld would drop.
func (u *Undo) Held() []string { return u.heldStore().Describe(u.takesBack) }

// DropHeld comes after Apply, which may bring back an index with other marks.
func (u *Undo) DropHeld() error { return u.heldStore().Retract(u.takesBack) }
