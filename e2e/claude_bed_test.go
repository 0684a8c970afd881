package e2e

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
	"github.com/deadbolt-sandbox/deadbolt/internal/testbed/mockapi"
)

// newClaudeBed returns a bed whose project is a repository, and in which
// `claude` is the real client.
func newClaudeBed(t *testing.T) *testbed.Bed {
	t.Helper()
	t.Parallel()
	testbed.Slow(t)
	testbed.Needs(t, "DEADBOLT_TEST_CLAUDE", "bash", "git")
	b := testbed.New(t)
	bin := filepath.Join(b.Work, "client")
	testbed.Must(t, os.Mkdir(bin, 0o755))
	testbed.Must(t, os.Symlink(os.Getenv("DEADBOLT_TEST_CLAUDE"), filepath.Join(bin, "claude")))
	b.Setenv("PATH", bin+":"+b.Getenv("PATH"))
	b.Write("README", "hello\n")
	b.Run("sh", "-c", "git init -qb main && git add README && git commit -qm first").OK()
	return b
}

// toolInput has the fields of every tool that these tests call.
type toolInput struct {
	Command     string `json:"command,omitempty"`
	Escape      bool   `json:"dangerouslyDisableSandbox,omitempty"`
	Background  bool   `json:"run_in_background,omitempty"`
	Description string `json:"description,omitempty"`
	Deadline    int    `json:"timeout_ms,omitempty"`
	File        string `json:"file_path,omitempty"`
	Content     string `json:"content,omitempty"`
	Pattern     string `json:"pattern,omitempty"`
	Path        string `json:"path,omitempty"`
	Output      string `json:"output_mode,omitempty"`
	URL         string `json:"url,omitempty"`
	Prompt      string `json:"prompt,omitempty"`
}

// claudeStep is one tool call and what must come of it.
type claudeStep struct {
	name string // the command, if empty
	tool string // Bash, if empty
	toolInput

	together bool   // in the same answer as the step before
	before   func() // runs when all earlier answers have been dealt with

	prompt  string // must match the one prompt's input and reason; empty for no prompt
	approve bool
	fails   bool
	want    string // must match the result
	lacks   string // must not
}

func agentRuns(command, want string) claudeStep {
	return claudeStep{toolInput: toolInput{Command: command}, want: want}
}

func agentFails(command, want string) claudeStep {
	return claudeStep{toolInput: toolInput{Command: command}, want: want, fails: true}
}

func (s claudeStep) named(name string) claudeStep      { s.name = name; return s }
func (s claudeStep) escaping() claudeStep              { s.Escape = true; return s }
func (s claudeStep) after(check func()) claudeStep     { s.before = check; return s }
func (s claudeStep) approved(prompt string) claudeStep { s.prompt, s.approve = prompt, true; return s }
func (s claudeStep) refused(prompt string) claudeStep {
	s.prompt, s.fails, s.want = prompt, true, "The user refused"
	return s
}

// claudeSession is a conversation through `deadbolt claude`.
type claudeSession struct {
	args    []string
	command *exec.Cmd // in place of `deadbolt claude` and args
	says    []string  // after the first message, which the steps answer
	steps   []claudeStep
}

func (c claudeSession) serve(b *testbed.Bed) *mockapi.Server {
	var turns []mockapi.Turn
	for i := range c.steps {
		s := &c.steps[i]
		s.name = cmp.Or(s.name, s.Command, s.File)
		call := mockapi.Use(s.name, cmp.Or(s.tool, "Bash"), s.toolInput)
		call.Before = s.before
		if !s.together {
			turns = append(turns, nil)
		}
		turns[len(turns)-1] = append(turns[len(turns)-1], call)
	}
	return mockapi.Start(b.T(), turns...)
}

// run holds the conversation and checks every step.
func (c claudeSession) run(b *testbed.Bed) (*mockapi.Server, mockapi.Transcript) {
	t := b.T()
	t.Helper()
	api := c.serve(b)
	cmd := cmp.Or(c.command, b.Command("deadbolt", append([]string{"claude"}, c.args...)...))
	cmd.Env = append(cmd.Env, api.Env()...)
	seen, err := api.Converse(cmd, mockapi.User{
		Says: append([]string{"go"}, c.says...),
		Approves: func(p mockapi.Prompt) bool {
			return slices.ContainsFunc(c.steps, func(s claudeStep) bool { return s.name == p.Call && s.approve })
		},
	})
	if err != nil {
		t.Fatalf("%v\n%s", err, seen.Stderr)
	}
	for _, s := range c.steps {
		s.checkResult(t, api)
		s.checkPrompts(t, seen.Prompts)
	}
	if left := claudeRuns(b); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
	return api, seen
}

func (s claudeStep) checkResult(t testing.TB, api *mockapi.Server) {
	t.Helper()
	got, ok := api.Result(s.name)
	switch {
	case !ok:
		t.Errorf("%s: no result", s.name)
	case got.IsError != s.fails || !matchesLines(s.want, got.Text) || s.lacks != "" && matchesLines(s.lacks, got.Text):
		t.Errorf("%s: want failure %t, %q and not %q, but got failure %t and:\n%.2000s", s.name, s.fails, s.want, s.lacks, got.IsError, got.Text)
	}
}

func (s claudeStep) checkPrompts(t testing.TB, all []mockapi.Prompt) {
	t.Helper()
	var raised []string
	for _, p := range all {
		if p.Call == s.name {
			raised = append(raised, string(p.Input)+" "+p.Reason)
		}
	}
	if s.prompt == "" && len(raised) > 0 || s.prompt != "" && (len(raised) != 1 || !matchesLines(s.prompt, raised[0])) {
		t.Errorf("%s: want the prompt %q, but got %q", s.name, s.prompt, raised)
	}
}

func matchesLines(pattern, text string) bool {
	return regexp.MustCompile("(?m)" + pattern).MatchString(text)
}

// claudeRuns returns the folders of the runs of `deadbolt claude`.
func claudeRuns(b *testbed.Bed) []string {
	runs, _ := filepath.Glob(b.Path("~/.local/state/deadbolt/claude/*")) // the pattern is well formed
	return runs
}

func wantFiles(b *testbed.Bed, exist bool, names ...string) {
	b.T().Helper()
	for _, name := range names {
		if b.Exists(name) != exist {
			b.T().Errorf("%s: want it to exist: %t", name, exist)
		}
	}
}
