package e2e

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func TestSRTControlDescriptor(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "curl")
	b := testbed.New(t)
	first, second := b.Host("first"), b.Host("second")
	allowing := func(host *testbed.Host) string { return `{"network":{"allowedDomains":["` + host.Name + `"]}}` + "\n" }
	b.Write("~/.srt-settings.json", allowing(first))

	updates, control, err := os.Pipe()
	testbed.Must(t, err)
	defer control.Close()
	cmd := b.Command("deadbolt", "srt", "--control-fd", "3", "-c",
		`(: <&3) 2>/dev/null && echo leaked; while read -r host; do curl -fs "http://$host/" >/dev/null; echo "$host gave $?"; done`)
	cmd.ExtraFiles = []*os.File{updates}
	hosts, err := cmd.StdinPipe()
	testbed.Must(t, err)
	p := b.Start(cmd)
	updates.Close()
	send := func(w io.Writer, text string) {
		_, err := io.WriteString(w, text)
		testbed.Must(t, err)
	}
	expect := func(host *testbed.Host, reachable bool) {
		t.Helper()
		send(hosts, host.Name+"\n")
		if got := p.Stdout.Expect(`gave (\d+)\n`)[1] == "0"; got != reachable {
			t.Fatalf("%s reachable: %v", host.Name, got)
		}
	}
	expect(first, true)
	expect(second, false)

	// Lines are taken in order, so the complaint about the last shows that the
	// first is in force.
	send(control, allowing(second)+"{broken\n")
	p.Stderr.Expect(`kept the earlier rules: --control-fd:1: not valid JSON`)
	expect(first, false)
	expect(second, true)

	control.Close()
	expect(second, true)
	hosts.Close()
	p.Wait().OK().Lacks("leaked")
}

// srtActions are tried under both programs. None depends on another.
func srtActions(hosts ...string) []string {
	actions := []string{`test -n "$SANDBOX_RUNTIME"`, `test -n "$GITHUB_TOKEN"`}
	for _, file := range srtFiles() {
		actions = append(actions, "grep -q content "+file, "echo changed >> "+file+" && grep -q content "+file)
	}
	for _, file := range []string{"new", "src/new", "../outside/new", "~/new", ".zshrc", ".git/hooks/post-commit", ".idea/new", "absent"} {
		actions = append(actions, "mkdir -p $(dirname "+file+") && echo made > "+file+" && grep -q made "+file)
	}
	for _, host := range hosts {
		actions = append(actions, "curl -fs http://"+host+"/", "curl -fs https://"+host+"/")
	}
	return actions
}

func srtFiles() []string {
	return []string{
		"top", ".env", "src/main", "src/key.pem", "src/gen/code", "../outside/file", "../outside/open/file", "~/.ssh/id", "~/notes", "~/.npm/_logs/log",
		".bashrc", ".gitconfig", ".gitmodules", ".mcp.json", ".ripgreprc", ".vscode/tasks.json", ".claude/commands/c", ".claude/agents/a",
		".claude/notes", ".envrc", ".git/hooks/pre-commit", ".git/description", "src/.bashrc", "src/.vscode/tasks.json",
	}
}

// The same settings and commands go to the real srt and to deadbolt.
func TestSRTAllowsWhatSRTAllows(t *testing.T) {
	t.Parallel()
	testbed.LinuxOnly(t)
	testbed.Slow(t)
	testbed.Needs(t, "srt", "bwrap", "socat", "rg", "curl", "git", "testnet")
	const none = `"allowedDomains":[],"deniedDomains":[]`
	settings := func(network, filesystem string) string {
		return `{"network":{` + network + `},"filesystem":{` + filesystem + `}}`
	}
	for name, text := range map[string]string{
		"no settings": "",
		"project": settings(`"allowedDomains":["a.DOMAIN","b.sub.DOMAIN:443"],"deniedDomains":[]`,
			`"allowWrite":["."],"denyWrite":[".env","src/gen/","absent"],"denyRead":["~/.ssh","**/*.pem"]`),
		"carve-outs": settings(`"allowedDomains":["*.DOMAIN"],"deniedDomains":["b.sub.DOMAIN","a.DOMAIN:80"]`,
			`"allowWrite":["src/**","WORK/outside/open"],"denyWrite":[],"denyRead":["WORK/outside","~"],"allowRead":["~/notes"]`),
		"deny beats allow": settings(none, `"allowWrite":["src/gen","~"],"denyWrite":["src"],"denyRead":["top"],"allowRead":["top"]`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			theirs, ours := srtOutcome(t, text, "srt"), srtOutcome(t, text, "deadbolt", "srt")
			for i, action := range srtActions("a", "b.sub", "c.sub") {
				if theirs[i] != ours[i] {
					t.Errorf("%s: %s under srt, %s under deadbolt", action, theirs[i], ours[i])
				}
			}
			if !slices.Contains(ours, "allowed") || !slices.Contains(ours, "refused") {
				t.Errorf("the comparison shows nothing: %v", ours)
			}
		})
	}
}

// srtOutcome tries the actions in a fresh bed. A write counts as allowed only
// if it also shows outside.
func srtOutcome(t *testing.T, settings string, program ...string) []string {
	b := testbed.New(t)
	b.Run("git", "init", "-q").OK()
	for _, file := range srtFiles() {
		b.Write(file, "content\n")
	}
	b.Setenv("GITHUB_TOKEN", "dummy")
	if settings != "" {
		b.Write("~/.srt-settings.json", strings.NewReplacer("DOMAIN", b.Domain, "WORK", b.Work).Replace(settings))
	}
	actions := srtActions(b.Host("a").Name, b.Host("b.sub").Name, b.Host("c.sub").Name)
	var script strings.Builder
	for _, action := range actions {
		fmt.Fprintf(&script, "if (%s) >/dev/null 2>&1; then echo allowed; else echo refused; fi\n", action)
	}
	outcome := strings.Fields(b.Run(program[0], append(program[1:], "-c", script.String())...).OK().Stdout)
	if len(outcome) != len(actions) {
		t.Fatalf("%s gave %d results for %d actions", program[0], len(outcome), len(actions))
	}
	for i, action := range actions {
		if words := strings.Fields(action); strings.Contains(action, "echo ") {
			file := words[len(words)-1]
			data, _ := os.ReadFile(b.Path(file)) // a missing file was not written
			if text := string(data); !strings.Contains(text, "changed") && !strings.Contains(text, "made") {
				outcome[i] = "refused"
			} else {
				outcome[i] = "allowed"
			}
		}
	}
	return outcome
}
