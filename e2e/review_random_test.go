package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// TestReviewEndsAsNativeGit does the same random git work in a sandbox and beside it, on
// branches that differ in protected names. Half of them the user has never had. Git must
// see no difference at any step, and one review must make the two work trees equal.
// DEADBOLT_TEST_RUNS sets the number of rounds, and DEADBOLT_TEST_SEED the first.
func TestReviewEndsAsNativeGit(t *testing.T) {
	t.Parallel()
	if !testbed.Guard() {
		t.Skip("needs the guard")
	}
	testbed.Slow(t)
	testbed.Needs(t, "git")
	first, _ := strconv.ParseUint(os.Getenv("DEADBOLT_TEST_SEED"), 10, 64) // or the default
	runs, _ := strconv.ParseUint(os.Getenv("DEADBOLT_TEST_RUNS"), 10, 64)
	for n := range cmp.Or(runs, 3) {
		t.Run(fmt.Sprint("seed=", first+n), func(t *testing.T) {
			t.Parallel()
			compareGitWork(testbed.New(t), rand.New(rand.NewPCG(first+n, 0)))
		})
	}
}

var trackedNames = []string{".vscode/settings.json", ".vscode/tasks.json", ".claude/commands/a.md", ".cursor/rules/deep/r.md", ".envrc", "src"}

// randomBranches is a script that makes branches with a prefix, each from main or the one before.
func randomBranches(random *rand.Rand, prefix string) string {
	var script strings.Builder
	for branch := range 3 {
		fmt.Fprintf(&script, "git switch -qc %s%d %s\n", prefix, branch, []string{"main", "HEAD"}[random.IntN(2)])
		for range 1 + random.IntN(2) {
			for range 1 + random.IntN(3) {
				fmt.Fprintf(&script, "f=%s; mkdir -p $(dirname $f); ", trackedNames[random.IntN(len(trackedNames))])
				edit := fmt.Sprintf("test -e $f || seq 12 > $f; case $f in *.md) chmod +x $f;; esac; sed -i '%ds/$/ %s%d/' $f\n", 1+3*random.IntN(4), prefix, branch)
				script.WriteString([]string{"rm -f $f\n", edit, edit, edit, edit}[random.IntN(5)])
			}
			script.WriteString("git add -A; git commit -q --allow-empty -m change\n")
		}
	}
	return script.String() + "git switch -q main\n"
}

func randomGitStep(random *rand.Rand, step int) string {
	branch := []string{"main", "mine0", "mine1", "mine2", "theirs0", "theirs1", "theirs2", "theirs2"}[random.IntN(8)]
	steps := []string{
		"git switch -q BRANCH",
		"git switch -q BRANCH",
		"git merge -q --no-edit BRANCH || { git merge --abort; false; }",
		"git rebase -q BRANCH || { git rebase --abort; false; }",
		"git cherry-pick BRANCH || { git cherry-pick --abort; false; }",
		"git revert --no-edit HEAD || { git revert --abort; false; }",
		"git reset -q --hard BRANCH",
		"git checkout -q BRANCH -- . && git commit -qm taken",
		"echo STEP > notes && git add -A && git commit -qm notes",
		"echo STEP > other && git add other && git stash -qu && git stash pop -q && git commit -qam other",
		"git clean -qfd",
	}
	return strings.NewReplacer("BRANCH", branch, "STEP", strconv.Itoa(step)).Replace(steps[random.IntN(len(steps))])
}

func compareGitWork(b *testbed.Bed, random *rand.Rand) {
	t := b.T()
	b.Setenv("GIT_AUTHOR_DATE", "2020-01-01T00:00:00Z")
	b.Setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
	b.Run("sh", "-ec", "git init -qb main; mkdir .vscode; seq 12 | tee src .envrc > .vscode/settings.json; git add -A; git commit -qm first\n"+
		"cp -R . ../team\n"+randomBranches(random, "mine")+"cp -R . ../native; cd ../team\n"+randomBranches(random, "theirs")).OK()
	const look = "; echo status $?; git rev-parse HEAD^{tree}; git status --porcelain; git ls-files -s"
	done := ""
	for step := range 14 {
		script := "git fetch -q ../team 'refs/heads/theirs*:refs/heads/theirs*'"
		if step > 0 {
			script = randomGitStep(random, step)
		}
		script = "{ " + script + "; } >&2" + look
		want, got := b.Run("sh", "-c", "cd ../native; "+script), b.Deadbolt("run", "-c", script)
		if done += script + "\n" + got.Stderr; got.Stdout != want.Stdout {
			t.Fatalf("after:\n%s\ngit sees:\n%s\nbut natively:\n%s%s", strings.ReplaceAll(done, look, ""), got.Stdout, want.Stdout, want.Stderr)
		}
	}
	b.Deadbolt("review", "--yes").OK()
	const files = "git ls-files -v; git status --porcelain --ignored; find . -name .git -prune -o -type f -exec cksum {} + -perm -100 -print | sort"
	if got, want := b.Run("sh", "-c", files).Stdout, b.Run("sh", "-c", "cd ../native; "+files).Stdout; got != want {
		t.Fatalf("after a review of:\n%s\nthe files are:\n%s\nbut natively:\n%s", strings.ReplaceAll(done, look, ""), got, want)
	}
}
