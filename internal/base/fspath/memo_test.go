//go:build unix

package fspath

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var looks = [...]func(path string) string{
	func(p string) string { return fmt.Sprint(Lstat(p)) },
	func(p string) string { return fmt.Sprint(Stat(p)) },
	func(p string) string { return fmt.Sprint(Type(p)) },
	func(p string) string { return fmt.Sprint(Readlink(p)) },
	func(p string) string { return fmt.Sprint(ReadSmall(p)) },
	func(p string) string { return fmt.Sprint(List(p)) },
	func(p string) string { return fmt.Sprint(Writable(p)) },
	func(p string) string { return fmt.Sprint(Modified(p)) },
	func(p string) string { return fmt.Sprint(Glob(p + "/*")) },
	Real,
	Locked,
}

// Whatever happens to the disk, a Memo gives what its function would.
func TestMemoFollowsTheDisk(t *testing.T) {
	defer func(was time.Duration) { coarsestTick = was }(coarsestTick)
	coarsestTick = 15 * time.Millisecond
	root := Real(t.TempDir())
	var paths []string
	for name := range strings.FieldsSeq("a b a/a a/b b/a a/a/a b/a/b") {
		paths = append(paths, filepath.Join(root, name))
	}
	// Each has its own, since one change would hide another that a shared Memo misses.
	memos, computed := make([]Memo[int, string], len(paths)*len(looks)), 0
	random := rand.New(rand.NewPCG(1, 2))
	const steps = 120
	for step := range steps {
		p, q := paths[random.IntN(len(paths))], paths[random.IntN(len(paths))]
		changes := [...]func() error{
			func() error { return os.MkdirAll(p, 0o700) },
			func() error { return os.WriteFile(p, fmt.Appendf(nil, "%3d", step), 0o600) },
			func() error { return os.Symlink(q, p) },
			func() error { return os.Rename(p, q) },
			func() error { return os.Chmod(p, 0o700|os.FileMode(step&0o77)) },
			func() error { return os.RemoveAll(p) },
		}
		for changes[random.IntN(len(changes))]() != nil {
			p = paths[random.IntN(len(paths))]
		}
		// The second round finds the traces, and the third their stamps.
		for round := range 3 {
			for i := range memos {
				look, path := looks[i%len(looks)], paths[i/len(looks)]
				got, _ := memos[i].Get(0, func() (string, error) { computed++; return look(path), nil })
				if want := look(path); got != want {
					t.Fatalf("step %d, round %d, look %d at %s:\n got %s\nwant %s", step, round, i%len(looks), path, got, want)
				}
			}
			if round == 0 && step%2 == 0 {
				time.Sleep(coarsestTick)
			}
		}
	}
	if computed > steps*len(memos)/2 {
		t.Errorf("computed %d times, though most changes leave most answers as they were", computed)
	}
}

func TestMemoKeepsOnlyWhatItCanCheck(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	for name, c := range map[string]struct {
		compute func() error
		kept    bool
	}{
		"a plain look":    {func() error { _, _ = Lstat(file); return nil }, true},
		"a failure":       {func() error { return errors.New("no") }, false},
		"an unknown read": {func() error { Unrepeatable(); return nil }, false},
		"a change meanwhile": {func() error {
			_, _ = Lstat(file)
			err := os.Mkdir(file, 0o700)
			_, _ = Lstat(file)
			return errors.Join(err, os.Remove(file))
		}, false},
		"too many looks": {func() error {
			for i := range maxLooks + 1 {
				_, _ = Lstat(fmt.Sprint(file, i))
			}
			return nil
		}, false},
	} {
		var m Memo[[]string, int]
		calls := 0
		get := func(input string) int {
			n, _ := m.Get([]string{input}, func() (int, error) { calls++; return calls, c.compute() })
			return n
		}
		if first, other, again := get("a"), get("b"), get("a"); other == first || (again == first) != c.kept {
			t.Errorf("%s: got the results %d, %d and %d", name, first, other, again)
		}
	}
}
