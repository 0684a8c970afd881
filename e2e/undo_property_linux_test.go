package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// Random commands are undone, and the undo is undone in turn. Commands, their
// supervisors and the undo itself are killed on the way. The seed fixes each
// process's calls, but not how they interleave.
func TestUndoRestoresAnyTree(t *testing.T) {
	t.Parallel()
	first, runs := 1, 12
	if n, err := strconv.Atoi(os.Getenv("DEADBOLT_TEST_SEED")); err == nil {
		first = n
	}
	if n, err := strconv.Atoi(os.Getenv("DEADBOLT_TEST_RUNS")); err == nil {
		runs = n
	}
	for seed := first; seed < first+runs; seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			u := undoTrial{testbed.New(t), rand.New(rand.NewPCG(uint64(seed), 0)), seed%2 == 0}
			u.Run("probe", u.scramble(1, 400)...).OK()
			before := u.tree()
			for range 1 + u.IntN(3) {
				u.command()
			}
			after := u.tree()
			if slices.Equal(before, after) {
				return // killed before its first change
			}
			commands := len(u.numbers())
			u.undo(before, "--since", "1")
			u.undo(after, "--since", u.numbers()[commands])
		})
	}
}

type undoTrial struct {
	*testbed.Bed
	*rand.Rand
	kills bool
}

// numbers lists the history. A kill can leave a number unused.
func (u undoTrial) numbers() []string {
	return regexp.MustCompile(`(?m)^\d+`).FindAllString(u.Deadbolt("history").OK().Stdout, -1)
}

func (u undoTrial) scramble(processes, steps int) []string {
	return []string{"scramble", strconv.Itoa(u.IntN(1 << 20)), strconv.Itoa(processes), strconv.Itoa(steps)}
}

func (u undoTrial) command() {
	args := append([]string{"run", "probe"}, u.scramble(1+u.IntN(4), 20+u.IntN(300))...)
	if !u.kills {
		u.Deadbolt(args...).OK().Lacks("undo will not")
		return
	}
	p := u.Start(u.Command("deadbolt", args...))
	p.Stdout.Expect("scrambling")
	family, _ := testbed.Family(p.Cmd.Process.Pid) // it may have ended
	time.Sleep(time.Duration(u.IntN(10_000)) * time.Microsecond)
	if victim := u.IntN(3); victim < len(family) { // the supervisor, init or the command
		_ = syscall.Kill(family[victim], syscall.SIGKILL) // likewise
	}
	p.Wait()
	u.Await("the end of the sandbox", func() bool { return len(u.Alive(family)) == 0 })
}

func (u undoTrial) undo(want []string, args ...string) {
	u.T().Helper()
	args = append([]string{"undo", "--yes"}, args...)
	for tries := 0; u.kills && tries < 2; tries++ {
		p := u.Start(u.Command("deadbolt", args...))
		p.Stdout.Expect("Undo")
		time.Sleep(time.Duration(u.IntN(3000)) * time.Microsecond)
		_ = p.Cmd.Process.Kill() // it may have ended
		if p.Wait().Signal == 0 {
			break
		}
	}
	result := u.Deadbolt(args...)
	got := u.tree()
	if result.Code == 0 && slices.Equal(got, want) {
		return
	}
	only := func(a, b []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(a), func(line string) bool { return slices.Contains(b, line) }), "\n")
	}
	u.T().Fatalf("%s\nmissing:\n%s\nunwanted:\n%s\n%s", result, only(want, got), only(got, want), u.Deadbolt("history").Stdout)
}

// tree is Bed.Tree with hard links, and without what a killed sandbox's mounts have left.
func (u undoTrial) tree() (lines []string) {
	firstName := map[uint64]string{}
	testbed.Must(u.T(), filepath.Walk(u.Project, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		} else if info.Mode()&fs.ModeSticky != 0 && info.IsDir() {
			return fs.SkipDir
		} else if info.Mode()&fs.ModeSticky != 0 {
			return nil
		}
		name, inode := strings.TrimPrefix(path, u.Project), info.Sys().(*syscall.Stat_t).Ino
		line := fmt.Sprintf("%q %s", name, info.Mode())
		if info.Mode().IsRegular() {
			var content []byte
			content, err = os.ReadFile(path)
			line += fmt.Sprintf(" %d %.4x", len(content), sha256.Sum256(content))
		} else if target, err := os.Readlink(path); err == nil {
			line += fmt.Sprintf(" -> %q", target)
		}
		if other, linked := firstName[inode]; linked {
			line += fmt.Sprintf(" = %q", other)
		} else {
			firstName[inode] = name
		}
		lines = append(lines, line)
		return err
	}))
	return lines
}
