//go:build linux || darwin

package changes

import (
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/held"
)

// A command's held changes are a part of what it did. Left to wait after an undo, they
// would do it again at the next review.

func (u *Undo) heldStore() *held.Store { return held.NewStore(u.store.dirs, u.store.policy) }

// waiting returns the paths of the selected held changes, by their command's number.
func (s *Store) waiting(which Selection) map[int][]string {
	paths := map[int][]string{}
	for _, c := range held.NewStore(s.dirs, s.policy).Waiting() {
		if which.covers(c.Path) {
			paths[c.Number] = append(paths[c.Number], c.Path)
		}
	}
	return paths
}

func (u *Undo) takesBack(c *held.Change) bool {
	return slices.Contains(numbersOf(u.targets), c.Number) && u.which.covers(c.Path)
}

// Held names the held changes that DropHeld would drop.
func (u *Undo) Held() []string { return u.heldStore().Describe(u.takesBack) }

// DropHeld comes after Apply, which may bring back an index with other marks.
func (u *Undo) DropHeld() error {
	restoredIndex := slices.ContainsFunc(u.changes, func(c *change) bool { return c.action.acts() && isGitIndex(c.path) })
	return u.heldStore().Retract(u.takesBack, restoredIndex)
}
