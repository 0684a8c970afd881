package e2e

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func needsGuard(t testing.TB) {
	if !testbed.Guard() {
		t.Skip("the guard is off")
	}
}

func TestGuardedCallsMatchNativeOnes(t *testing.T) {
	needsGuard(t)
	t.Parallel()
	for seed, run := range [][]string{{"run"}, {"run"}, {"run"}, {"run", "--engine", "landlock"}} {
		args := []string{"file-ops", strconv.Itoa(seed), "8", "600"}
		native := testbed.New(t).Run("probe", args...)
		sameCalls(t, seed, 8*600, native, testbed.New(t).Deadbolt(slices.Concat(run, []string{"probe"}, args)...))
	}
}

func sameCalls(t *testing.T, seed, steps int, nativeRun, guardedRun testbed.Result) {
	t.Helper()
	native, guarded := strings.Split(nativeRun.OK().Stdout, "\n"), strings.Split(guardedRun.OK().Stdout, "\n")
	// Random calls remove enough files for a word about undo.
	if len(native) < steps || guardedRun.Stderr != "" && !strings.Contains(guardedRun.Stderr, "deadbolt undo") {
		t.Fatalf("seed %d: %d lines natively, and guarded: %s", seed, len(native), guardedRun.Stderr)
	}
	for i, want := range native {
		if got := guarded[min(i, len(guarded)-1)]; got != want {
			t.Fatalf("seed %d, line %d:\nnative:  %s\nguarded: %s", seed, i+1, want, got)
		}
	}
}

func TestGuardedCallsFailLikeNativeOnesAtALimit(t *testing.T) {
	needsGuard(t)
	t.Parallel()
	for seed := range 2 {
		args := []string{"file-ops-limited", strconv.Itoa(seed), "1", "2000"}
		native := testbed.New(t).Run("probe", args...).Out("too many open files").Out("file too large")
		sameCalls(t, seed, 2000, native, testbed.New(t).Deadbolt(slices.Concat([]string{"run", "probe"}, args)...))
	}
}

func TestGuardedCallsFailLikeNativeOnesOnAFullDisk(t *testing.T) {
	needsGuard(t)
	if !testbed.Isolated() {
		t.Skip("needs user namespaces")
	}
	testbed.Needs(t, "unshare")
	t.Parallel()
	for seed, size := range []string{"size=8k", "nr_inodes=10"} {
		onDisk := func(run ...string) testbed.Result {
			return testbed.New(t).Run("unshare", slices.Concat([]string{"-Urm", "sh", "-ec", `mount -t tmpfs -o $0 disk $PWD; cd $PWD; exec "$@"`, size},
				run, []string{"probe", "file-ops", strconv.Itoa(seed), "1", "2000"})...)
		}
		sameCalls(t, seed, 2000, onDisk().Out("no space left"), onDisk("deadbolt", "run"))
	}
}

// Threads take the last descriptors from each other, so no look ahead can tell
// which open will fail.
func TestFailedOpensHaveNoEffectAmongThreads(t *testing.T) {
	t.Parallel()
	testbed.New(t).Deadbolt("run", "probe", "crowded-opens").OK()
}

func TestTruncateObeysTheFileSizeLimit(t *testing.T) {
	testbed.Needs(t, "python3")
	t.Parallel()
	b := testbed.New(t)
	const grow = `ulimit -c 0; ulimit -f $0; python3 -c 'import os, signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); os.truncate("f", 4096)'; echo $?`
	b.Write("f", "old")
	b.Deadbolt("run", "-c", grow, "1").Out("^153\n")
	if got := b.Read("f"); got != "old" {
		t.Errorf("the file has %d bytes", len(got))
	}
	b.Deadbolt("run", "-c", grow, "8").Out("^0\n")
	if got := b.Read("f"); len(got) != 4096 {
		t.Errorf("within the limit, the file has %d bytes", len(got))
	}
}

func TestGuardFollowsAChangedRoot(t *testing.T) {
	needsGuard(t)
	t.Parallel()
	testbed.Needs(t, "unshare")
	b := testbed.New(t)
	b.Deadbolt("run", "--settings", `{"sandbox": {"allowNestedUserNamespaces": true}}`,
		"-c", "mkdir root && unshare -U --keep-caps probe write-in-chroot root").OK()
	for _, path := range []string{"etc/absolute", "etc/relative", "etc/linked", "above"} {
		if !b.Exists("root/" + path) {
			t.Errorf("root/%s was not made", path)
		}
	}
}

// BenchmarkGuard makes the same calls natively and guarded, in turns, and reports
// what the guard adds to the fastest batch.
func BenchmarkGuard(b *testing.B) {
	needsGuard(b)
	for _, c := range []struct{ name, call, dir, threads string }{
		{"create", "create", ".", "1"},
		{"create-parallel", "create", ".", "4"},
		{"create-in-temp", "create", "$TMPDIR", "1"},
		{"mkdir", "mkdir", ".", "1"},
		{"read", "read", ".", "1"},
	} {
		b.Run(c.name, func(b *testing.B) {
			bed := testbed.New(b)
			micros := func(r testbed.Result) float64 {
				nanos, err := strconv.ParseFloat(strings.TrimSpace(r.OK().Stdout), 64)
				if err != nil {
					b.Fatal(err)
				}
				return nanos / 1000
			}
			native, guarded := math.Inf(1), math.Inf(1)
			for b.Loop() {
				native = min(native, micros(bed.Run("probe", "time-calls", c.call, c.dir, c.threads)))
				guarded = min(guarded, micros(bed.Deadbolt("run", "probe", "time-calls", c.call, c.dir, c.threads)))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(native, "native-µs")
			b.ReportMetric(guarded-native, "added-µs")
		})
	}
}

// The guard keeps a busy writer on one processor while it takes each file.
func TestBusyWriterKeepsItsProcessorsAndUmask(t *testing.T) {
	testbed.Needs(t, "bash")
	t.Parallel()
	const script = `allowed() { while read -r key value; do [ $key != Cpus_allowed: ] || now=$value; done < /proc/$$/status; }
		allowed; first=$now
		for n in {1..40}; do
			for i in {1..25}; do umask 077; : > private$n-$i; umask 022; : > public$n-$i; done
			allowed; [ $now = $first ] || exit
		done
		find . -name 'private*' ! -perm 600 -o -name 'public*' ! -perm 644`
	testbed.New(t).Deadbolt("run", "bash", "-c", script).OK().Lacks("private|public")
}

func TestOnlyTheGuardGetsAShortTimeSlice(t *testing.T) {
	needsGuard(t)
	if attr, err := unix.SchedGetAttr(0, 0); err != nil || attr.Runtime == 0 || unix.Access("/proc/self/sched", unix.R_OK) != nil {
		t.Skip("this kernel shows no time slice")
	}
	b := newSessionBed(t)
	const own = "grep ^se.slice /proc/self/sched"
	native := b.Run("sh", "-c", own).OK().Stdout
	b.in("touch $(seq 200); cat /proc/[0-9]*/task/*/sched 2>/dev/null | grep ^se.slice").OK().Out(` 100000$`)
	b.in(own).OK().Out(`\A` + native + `\z`)
}
