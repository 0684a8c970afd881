//go:build linux

package held

import (
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// reverted returns a change with a merge conflict that the locked index of a lock's
// repository settles with the host's file. Git has read that in the place of the change.
func (s *Store) reverted(lock string) *Change {
	changes, _ := s.all() // the review names those that are damaged
	changes = slices.DeleteFunc(changes, func(c *Change) bool { return !c.Conflict || c.Kind == KindRemoval })
	for _, t := range s.workTrees(changes, marks{}) {
		format := hostgit.FormatOf(t.Common)
		data, _ := hostgit.ReadFile(t.GitDir+"/index.lock", hostgit.MaxIndex)
		index, err := gitindex.Parse(data, format)
		if err != nil || !policy.Within(lock, t.Common) {
			continue // no index is about to be committed
		}
		entries := t.entriesIn(index, &marks{})
		for _, c := range t.changes {
			e, tracked := entries[c.Path]
			old, _ := s.onHost(c.Path)
			absentInBoth := old == nil && !tracked
			stagesOld := old != nil && e.Stage == 0 && slices.Contains(hostgit.BlobIDs(format, old.Data), e.ID)
			if absentInBoth || stagesOld {
				return c
			}
		}
	}
	return nil
}
