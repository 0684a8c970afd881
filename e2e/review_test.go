package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func init() { scriptCommands["withheld"] = scriptWithheld }

// TestReviewInASession runs the scripts again, with each one's commands in one session.
func TestReviewInASession(t *testing.T) {
	t.Parallel()
	testbed.Slow(t)
	scripts, err := filepath.Glob("testdata/review/*.txtar")
	testbed.Must(t, err)
	dir := t.TempDir()
	for _, script := range scripts {
		text, err := os.ReadFile(script)
		testbed.Must(t, err)
		// The session ends with its home folder.
		testbed.Must(t, os.WriteFile(filepath.Join(dir, filepath.Base(script)), append([]byte("env DEADBOLT_SESSION=dev\n"), text...), 0o644))
	}
	testbed.Scripts(t, dir, scriptCommands)
}

// scriptWithheld, as "withheld ARG…", runs deadbolt for a command that changes a protected
// name. With the guard that must succeed and wait for review, and without it fail.
func scriptWithheld(ts *testscript.TestScript, neg bool, args []string) {
	err := ts.Exec("deadbolt", args...)
	waits := strings.Contains(ts.ReadFile("stderr"), "to accept or drop: deadbolt review")
	refused := err != nil && !strings.HasSuffix(err.Error(), " 125")
	switch {
	case neg:
		ts.Fatalf("usage: withheld ARG...")
	case testbed.Guard() && (err != nil || !waits):
		ts.Fatalf("want a change that waits for review, but the result was: %v", err)
	case !testbed.Guard() && !refused:
		ts.Fatalf("want the command to fail, but the result was: %v", err)
	}
}
