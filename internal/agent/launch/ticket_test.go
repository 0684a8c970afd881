package launch

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
)

func issueForTest(t *testing.T, tickets *Tickets, call string) (id string) {
	t.Helper()
	labelled := tickets.Issue(call, "make install", approve.Plan{})
	id, found := TicketID(labelled)
	if !found {
		t.Fatalf("issued %q", labelled)
	}
	return id
}

func TestATicketIsRedeemedOnce(t *testing.T) {
	var tickets Tickets
	id := issueForTest(t, &tickets, "a")
	var wg sync.WaitGroup
	var wins atomic.Int32
	for range 16 {
		wg.Go(func() {
			if got, ok := tickets.Redeem(id); ok && got.Original() == "make install" {
				wins.Add(1)
			}
		})
	}
	wg.Wait()
	if wins.Load() != 1 {
		t.Errorf("redeemed %d times", wins.Load())
	}
}

func TestTicketsAreWithdrawn(t *testing.T) {
	var tickets Tickets
	refused, named, pending := issueForTest(t, &tickets, "a"), issueForTest(t, &tickets, "b"), issueForTest(t, &tickets, "c")
	tickets.Withdraw("a")
	for command, want := range map[string]bool{"echo " + named: true, " " + LabelStart + "\nls": true, "make install": false} {
		if got := tickets.Replayed(command); got != want {
			t.Errorf("%q: got %t", command, got)
		}
	}
	for id, want := range map[string]bool{refused: false, named: false, pending: true} {
		if _, got := tickets.Redeem(id); got != want {
			t.Errorf("want redeemed %t, got %t", want, got)
		}
	}
}

func TestOnlyAbandonedFoldersAreSwept(t *testing.T) {
	parent := t.TempDir()
	folder := func() string {
		folder, remove, err := newFolder(parent)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = remove() })
		return folder
	}
	live, abandoned := folder(), filepath.Join(parent, "abandoned")
	if err := os.MkdirAll(filepath.Join(abandoned, shimFolder), 0o700); err != nil {
		t.Fatal(err)
	}
	folder()
	if _, err := os.Stat(abandoned); err == nil {
		t.Error("the abandoned folder is still there")
	}
	if _, err := os.Stat(live); err != nil {
		t.Error(err)
	}
}
