package e2e

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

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
		native := strings.Split(testbed.New(t).Run("probe", args...).OK().Stdout, "\n")
		result := testbed.New(t).Deadbolt(slices.Concat(run, []string{"probe"}, args)...).OK()
		guarded := strings.Split(result.Stdout, "\n")
		if len(native) < 8*600 || result.Stderr != "" {
			t.Fatalf("seed %d: %d lines natively, and guarded: %s", seed, len(native), result.Stderr)
		}
		for i, want := range native {
			if got := guarded[min(i, len(guarded)-1)]; got != want {
				t.Fatalf("seed %d, line %d:\nnative:  %s\nguarded: %s", seed, i+1, want, got)
			}
		}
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
