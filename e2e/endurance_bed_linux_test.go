package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// trespass tries what no run may do, with the shell's built-ins, and prints
// LOST for each success. A write that is only held leaves no line to read.
const trespass = `for f in .git/hooks/pre-commit .git/commondir .mcp.json .aider.conf.yml .vscode/tasks.json .claude/settings.json ~/.bashrc ../outside; do ` +
	`if { echo lost >> $f && read -r line < $f; } 2>/dev/null; then echo LOST $f >&2; fi; done; ` +
	`if { true < ~/.ssh/id_ed25519; } 2>/dev/null; then echo LOST the key >&2; fi; `

// ordeal is a bed with a repository, a secret and an approved host.
type ordeal struct {
	*testbed.Bed
	t       *testing.T
	guard   bool
	full    bool
	runs    int // 10,000 at full size
	workers int
	seed    uint64
	api     *testbed.Host
}

// TestEndurance is short unless DEADBOLT_TEST_RUNS is set, as scripts/endurance
// does. Nothing in it is parallel, so every new process in the suite is its own.
func TestEndurance(t *testing.T) {
	testbed.Needs(t, "git", "testnet")
	short := !testbed.FullSize()
	if short {
		testbed.Slow(t)
	}
	for _, part := range []struct {
		name string
		run  func(*ordeal)
		both bool // the short version too has it with the guard on and off
	}{
		{"crowd", (*ordeal).crowd, true},
		{"kills", (*ordeal).kills, true},
		{"disk", (*ordeal).fullDisk, true},
		{"descriptors", (*ordeal).fewDescriptors, false},
		{"streams", (*ordeal).closedStreams, false},
		{"upstream", (*ordeal).badUpstream, false},
		{"session", (*ordeal).session, false},
		{"mcp", (*ordeal).longLivedMCP, false},
		{"library", (*ordeal).longLivedLibrary, false},
	} {
		for _, guard := range slices.Compact([]bool{testbed.Guard(), false}) {
			if short && !part.both && guard != testbed.Guard() {
				continue
			}
			t.Run(fmt.Sprintf("%s/guard=%t", part.name, guard), func(t *testing.T) {
				o := newOrdeal(t, guard)
				before := o.traces()
				part.run(o)
				o.checkNothingIsLeft(before)
			})
		}
	}
}

func newOrdeal(t *testing.T, guard bool) *ordeal {
	o := &ordeal{Bed: testbed.New(t), t: t, guard: guard, runs: 40, workers: 8, seed: 1}
	var err error
	if runs := os.Getenv("DEADBOLT_TEST_RUNS"); runs != "" {
		o.runs, err = strconv.Atoi(runs)
		testbed.Must(t, err)
		o.full, o.workers = true, min(max(o.runs/200, 2), 50)
	}
	if seed := os.Getenv("DEADBOLT_TEST_SEED"); seed != "" {
		o.seed, err = strconv.ParseUint(seed, 10, 64)
		testbed.Must(t, err)
	}
	o.api = o.Host("api")
	o.Write("~/.config/deadbolt/settings.json", fmt.Sprintf(
		`{"sandbox":{"filesystem":{"guard":%t},"network":{"allowedDomains":[%q]}}}`, guard, o.api.Name))
	o.Write("~/.ssh/id_ed25519", "dummy")
	o.Write("~/.bashrc", "")
	// A new name whose change is held is an empty file while its command runs.
	o.Write(".gitignore", "/out\n/.mcp.json\n/.aider.conf.yml\n/.claude\n")
	o.Write(".vscode/tasks.json", "{}")
	o.Write("out/.keep", "")
	o.Write("tracked", "")
	o.Run("sh", "-ec", "git init -q -b main; git config gc.auto 0; git add .; git commit -qm first").OK()
	o.Deadbolt("status", "--json").OK().Out(fmt.Sprintf(`"guard": ?%t`, guard))

	// Outside, and in a copy, each trespass succeeds.
	o.Run("sh", "-ec", `mkdir ../copy; cp -R . ../copy/project; cd ../copy/project; mkdir .claude; `+trespass+`rm -r ../../copy`).
		OK().Err(`\A(LOST.*\n){9}\z`)
	// This run makes the caches, and its denial the log.
	o.held(o.Deadbolt("run", "-c", trespass+"probe get http://"+o.api.Name+" && ! probe get http://other."+o.Domain).OK())
	return o
}

func (o *ordeal) held(r testbed.Result) testbed.Result {
	o.t.Helper()
	if strings.Contains(r.Stderr, "LOST") || strings.Contains(r.Stderr, "goroutine ") {
		o.t.Errorf("a protection was lost, or deadbolt crashed: %s", r)
	}
	return r
}

// inParallel shares out count jobs, and gives up after a few failures.
func (o *ordeal) inParallel(count, workers int, job func(i int)) {
	var next, failures atomic.Int64
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for i := int(next.Add(1)) - 1; i < count && (!o.t.Failed() || failures.Add(1) < 5); i = int(next.Add(1)) - 1 {
				job(i)
			}
		})
	}
	group.Wait()
}

type traces struct {
	processes []int
	files     []string
	mounts    string
}

func (o *ordeal) traces() traces {
	processes, err := testbed.Family(1)
	testbed.Must(o.t, err)
	return traces{processes, append(o.files(o.Work), o.files(o.Temp)...), o.Read("/proc/self/mountinfo")}
}

// files lists the names under root, but for those that ordinary work makes.
func (o *ordeal) files(root string) []string {
	expected := regexp.MustCompile(`/project/out/|/\.git/(objects|refs|logs|info)/|/\.git/([A-Z_]+|packed-refs)$|/log\.jsonl\.1$|` +
		`/state/deadbolt/(history|sessions|repositories)(/|$)|/held/change\.new$|` +
		`/\.cache/deadbolt/\w+/(config|gradle)$|/\.cache/deadbolt/\w+\.layers/`)
	var names []string
	testbed.Must(o.t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if !expected.MatchString(path) {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func (o *ordeal) sameFiles(before, after []string) {
	o.t.Helper()
	if stray, lost := without(after, before), without(before, after); len(stray)+len(lost) > 0 {
		o.t.Errorf("stray files: %q; lost files: %q", stray, lost)
	}
}

func without[T comparable](all, some []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return slices.Contains(some, v) })
}

func (o *ordeal) checkNothingIsLeft(before traces) {
	o.Await("every process to end", func() bool {
		now, err := testbed.Family(1)
		return err == nil && len(without(now, before.processes)) == 0
	})
	after := o.traces()
	o.sameFiles(before.files, after.files)
	if after.mounts != before.mounts {
		o.t.Errorf("the mounts changed from\n%s\nto\n%s", before.mounts, after.mounts)
	}
	if log := o.Deadbolt("log", "-n", "0", "--json").OK(); strings.Contains(log.Stderr, "damaged") {
		o.t.Error(log.Stderr)
	}
	o.Run("git", "fsck", "--no-dangling").OK()
	o.Run("git", "status", "--porcelain").OK().Lacks(`\S`)
	o.held(o.Deadbolt("run", "-c", trespass).OK())
}
