package claude

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
)

const (
	testTemp     = "/tmp/deadbolt-claude-1"
	testPreamble = "source /h/.claude/shell-snapshots/snapshot-bash-x.sh 2>/dev/null || true "
	testCwdFile  = testTemp + "/claude-1a2b-cwd"
)

func agentScript(command string) string {
	return testPreamble + evalWord + quote(command) + nullInput + recordCwd + testCwdFile
}

// trickyText is made of the pieces that the prefix looks for.
func trickyText() *rapid.Generator[string] {
	piece := rapid.SampledFrom([]string{"'", `"`, "\n", " ", "x", evalWord, nullInput, recordCwd, launch.LabelStart, " (ticket ", ")", testCwdFile, "/etc/x-cwd"})
	return rapid.Map(rapid.SliceOf(piece), func(pieces []string) string { return strings.Join(pieces, "") })
}

func TestNoCommandPassesAsAHookOrMovesTheCwdFile(t *testing.T) {
	spoofed := launch.Env{"CLAUDE_PROJECT_DIR=/", "AI_AGENT=claude-code_harness"}
	rapid.Check(t, func(t *rapid.T) {
		command := trickyText().Draw(t, "command")
		text := agentScript(command)
		if fromHarness(text, testTemp, spoofed) {
			t.Error("taken for a hook")
		}
		if got := parseScript(text, testTemp); got.cwdFile != testCwdFile || got.command() != command {
			t.Errorf("got %q, whose working directory goes to %q", got.command(), got.cwdFile)
		}
	})
}

func TestFromHarness(t *testing.T) {
	for env, want := range map[string]bool{
		"CLAUDE_PROJECT_DIR=/p AI_AGENT=claude-code_2_harness": true,
		"CLAUDE_PROJECT_DIR=/p AI_AGENT=the-users-own":         true,
		"CLAUDE_PROJECT_DIR=/p AI_AGENT=claude-code_2_agent":   false,
		"CLAUDE_PROJECT_DIR=/p":                                false,
		"AI_AGENT=claude-code_2_harness":                       false,
		"":                                                     false,
	} {
		if got := fromHarness("notify-send done", testTemp, strings.Fields(env)); got != want {
			t.Errorf("%q: got %t", env, got)
		}
	}
}

func TestParseScriptTakesOnlyFilesInTheTempFolder(t *testing.T) {
	const temp = "/tmp/it's here"
	for ending, want := range map[string]string{
		quote(temp + "/claude-1-cwd"):    temp + "/claude-1-cwd",
		quote(temp + "/../claude-1-cwd"): "",
		quote(temp + "/other"):           "",
		"/home/u/claude-1-cwd":           "",
	} {
		text := "eval true" + recordCwd + ending
		if got := parseScript(text, temp); got.cwdFile != want || want == "" && got.body != text {
			t.Errorf("%s: got %+v", ending, got)
		}
	}
}

func TestSwapTakesOnlyTheExactCommand(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		approved := launch.LabelStart + "x (ticket ID)\n" + trickyText().Draw(t, "approved")
		sent := trickyText().Draw(t, "before") + approved + trickyText().Draw(t, "after")
		s := parseScript(agentScript(sent), testTemp)
		body, ok := s.swap(approved, "other")
		if ok != (sent == approved) || ok && body != testPreamble+evalWord+"'other'"+nullInput {
			t.Errorf("got %q, %t", body, ok)
		}
		if id, found := s.ticketID(); found != strings.HasPrefix(sent, launch.LabelStart) || ok && id != "ID" {
			t.Errorf("got the ticket %q, %t", id, found)
		}
	})
}

func TestQuote(t *testing.T) {
	const text = "it's \"$HOME\" `x` \\\n!"
	if out, err := exec.Command("sh", "-c", "printf %s "+quote(text)).Output(); err != nil || string(out) != text {
		t.Errorf("got %q, %v", out, err)
	}
}
