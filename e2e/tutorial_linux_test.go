package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

var consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")

// TestTutorial types the commands of the first page into one shell, and expects
// the output that the page shows.
func TestTutorial(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "testnet", "bash", "curl")
	page, err := os.ReadFile("docs/getting-started.md")
	if os.IsNotExist(err) && os.Getenv("DEADBOLT_TEST_BIN") != "" {
		t.Skip("needs the source tree")
	}
	testbed.Must(t, err)
	b := testbed.New(t)
	b.Write("~/.aws/credentials", "dummy\n")
	local := strings.NewReplacer("/home/dev", b.Home, "example.com", b.Host("example").Name)

	const separator = "\n--- next command\n"
	var commands, outputs []string
	for _, block := range consoleBlock.FindAllStringSubmatch(local.Replace(string(page)), -1) {
		for _, step := range strings.Split("\n"+block[1], "\n$ ")[1:] {
			command, output, _ := strings.Cut(step, "\n")
			commands, outputs = append(commands, command), append(outputs, strings.TrimSpace(output))
		}
	}
	script := "exec 2>&1\n" + strings.Join(commands, "\nprintf '"+separator+"'\n")
	got := strings.Split(b.Run("bash", "-c", script).Stdout, separator)
	if len(commands) < 10 || len(got) != len(commands) {
		t.Fatalf("the page has %d commands, and %d ran", len(commands), len(got))
	}
	for i, want := range outputs {
		if strings.Contains(want, "blocked write") && !testbed.Guard() {
			want = "…Read-only file system…" // only the guard explains a write
		}
		pattern := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + "$"
		if !regexp.MustCompile(pattern).MatchString(strings.TrimSpace(got[i])) {
			t.Errorf("$ %s\n%s\nbut the page shows:\n%s", commands[i], got[i], want)
		}
	}
}
