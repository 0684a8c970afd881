package e2e

import (
	"os"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func TestRunSurvivesABrokenStderr(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Write("~/.ssh/id_ed25519", "dummy")
	r, w, err := os.Pipe()
	testbed.Must(t, err)
	defer w.Close()
	r.Close()
	// A denial is printed during the command, and another after it.
	cmd := b.Command("deadbolt", "run", "-c", "exec 2>/dev/null; probe get http://new."+b.Domain+"; cat ~/.ssh/id_ed25519; touch done; exit 3")
	cmd.Stderr = w
	b.Start(cmd).Wait().Exits(3)
	if !b.Exists("done") {
		t.Error("the command was cut short")
	}
}
