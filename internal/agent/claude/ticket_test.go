package claude

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
)

func testFolder(t *testing.T, parent string) folder {
	t.Helper()
	f, remove, err := newFolder(parent, "/bin/false")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = remove() })
	return f
}

func issueForTest(t *testing.T, f folder, toolUse string) (id string) {
	t.Helper()
	labelled, err := f.issue(toolUse, "make install", approve.Plan{})
	id, found := parseScript(agentScript(labelled), testTemp).ticketID()
	if err != nil || !found {
		t.Fatalf("issued %q, %v", labelled, err)
	}
	return id
}

func TestATicketIsRedeemedOnce(t *testing.T) {
	f := testFolder(t, t.TempDir())
	id := issueForTest(t, f, "a")
	var wg sync.WaitGroup
	var wins atomic.Int32
	for range 16 {
		wg.Go(func() {
			if got, err := f.redeem(id); err == nil && got.original() == "make install" {
				wins.Add(1)
			}
		})
	}
	wg.Wait()
	if wins.Load() != 1 {
		t.Errorf("redeemed %d times", wins.Load())
	}
	if _, err := f.redeem("../" + pinsFile); err == nil {
		t.Error("a path was taken for a ticket")
	}
}

func TestTicketsAreWithdrawn(t *testing.T) {
	f := testFolder(t, t.TempDir())
	refused, named, pending := issueForTest(t, f, "a"), issueForTest(t, f, "b"), issueForTest(t, f, "c")
	f.withdrawFor([]string{"a"})
	for command, want := range map[string]bool{"echo " + named: true, " " + labelStart + "\nls": true, "make install": false} {
		if got, err := f.replays(command); got != want || err != nil {
			t.Errorf("%q: got %t, %v", command, got, err)
		}
	}
	for id, want := range map[string]bool{refused: false, named: false, pending: true} {
		if _, err := f.redeem(id); (err == nil) != want {
			t.Errorf("want redeemed %t, got %v", want, err)
		}
	}
}

func TestOnlyAbandonedFoldersAreSwept(t *testing.T) {
	parent := t.TempDir()
	live, abandoned := testFolder(t, parent), filepath.Join(parent, "abandoned")
	if err := os.MkdirAll(filepath.Join(abandoned, ticketsDir), 0o700); err != nil {
		t.Fatal(err)
	}
	testFolder(t, parent)
	if _, err := os.Stat(abandoned); err == nil {
		t.Error("the abandoned folder is still there")
	}
	if _, err := os.Stat(string(live)); err != nil {
		t.Error(err)
	}
}
