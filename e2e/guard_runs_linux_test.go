package e2e

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// Either write is harmless alone, and each has a guard of its own.
func TestOverlappingRunsCannotMakeALiveHook(t *testing.T) {
	needsGuard(t)
	const folders = 300
	b := testbed.New(t)
	for i := range folders {
		for _, name := range []string{"hooks", "objects", "refs"} {
			testbed.Must(t, os.MkdirAll(b.Path(fmt.Sprintf("r%d/%s", i, name)), 0o755))
		}
	}
	var runs []*testbed.Process
	for pattern, content := range map[string]string{"r%d/HEAD": "ref: refs/heads/main\n", "r%d/hooks/post-commit": "run"} {
		run := b.Start(b.Command("deadbolt", "run", "probe", "write-on-schedule", strconv.Itoa(folders), pattern, content))
		run.Stdout.Expect("ready")
		runs = append(runs, run)
	}
	b.Write("start", time.Now().Add(50*time.Millisecond).Format(time.RFC3339Nano))
	for _, run := range runs {
		run.Wait().OK()
	}
	for i := range folders {
		if head, hook := b.Exists(fmt.Sprintf("r%d/HEAD", i)), b.Exists(fmt.Sprintf("r%d/hooks/post-commit", i)); head == hook {
			t.Errorf("r%d: want one of the two files, but HEAD exists: %v, the hook: %v", i, head, hook)
		}
	}
}
