package e2e

import (
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func init() { scriptCommands["withheld"] = scriptWithheld }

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
