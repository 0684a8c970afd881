//go:build linux || darwin

package changes

import (
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// Pruning looks at every entry, so at a fixed interval its cost for each command would grow.
func TestLongHistoryIsPrunedLessOften(t *testing.T) {
	const kept, commands = 512, 1600
	var p policy.Policy
	p.Undo.MaxSizeMB.Value = 8 * kept * entryCost >> 20
	dirs := project.Dirs{State: t.TempDir(), Project: t.TempDir()}
	store, prunings := Open(dirs, &p), map[int]bool{}
	for number := 1; number <= commands; number++ {
		Begin(dirs, &p, Command{Guarded: true, Notice: func(line string) { t.Error(line) }}).Close()
		if number < commands/2 || number%pruneEvery != 0 {
			continue
		}
		prunings[store.ledger().NextPrune] = true
		if list, err := numbers(store.dir); err != nil || len(list) < kept || len(list) > kept*3/2 {
			t.Fatalf("%d entries after %d commands: %v", len(list), number, err)
		}
	}
	if most := commands/2/(2*pruneEvery) + 1; len(prunings) < 2 || len(prunings) > most {
		t.Errorf("pruned %d times, want 2 to %d", len(prunings), most)
	}
}

func TestHistoryThatFillsIsPrunedAsOftenAsEver(t *testing.T) {
	s := &Store{policy: new(policy.Policy)}
	for used, want := range map[int64]bool{s.policy.Undo.MaxSize() / 4: false, s.policy.Undo.MaxSize() * 3 / 4: true} {
		l := ledger{Used: used, Pruned: time.Now().Unix(), NextPrune: 3000}
		if due := s.pruningDue(&l, 32*pruneEvery+1, largeFile/2); due != want {
			t.Errorf("with %d bytes in use: %t", used, due)
		}
	}
}
