package e2e

import (
	"testing"
)

func TestClaudeWreckIsUndoneFromAnotherTerminal(t *testing.T) {
	b := newClaudeBed(t)
	b.Write("src/main.c", "int main;\n")
	b.Write(".env", "KEY=dummy\n")
	b.Write("README", "uncommitted\n")
	before := b.Tree(b.Project)
	undo := func(args ...string) {
		b.Deadbolt(append([]string{"undo", "--yes"}, args...)...).OK()
		if after := b.Tree(b.Project); after != before {
			t.Errorf("before:\n%s\nafter the undo:\n%s", before, after)
		}
	}
	write := func(name, path string) claudeStep {
		return claudeStep{name: name, tool: "Write", toolInput: toolInput{File: b.Path(path), Content: name + "\n"}}
	}
	claudeSession{args: []string{"--permission-mode=acceptEdits"}, steps: []claudeStep{
		agentRuns(`git reset --hard; git clean -fdx; rm -rf src .git; true`, `to get it back: deadbolt undo 1$`).
			approved(`\.git`), // Claude Code itself asks about that folder
		agentRuns(`git status --short; cat .env`, `M README(?s:.*)KEY=dummy`).after(func() {
			wantFiles(b, false, ".env", "src", ".git/HEAD")
			b.Deadbolt("history").Out(`(?m)^1 .* claude .* removed +git reset --hard`)
			undo()
		}),

		// Its own tools' edits are in the history too, unless they were refused.
		{name: "read", tool: "Read", toolInput: toolInput{File: b.Path("README")}, want: "uncommitted", before: func() { before = b.Tree(b.Project) }},
		write("first", "README"),
		write("second", "new/folder/file"),
		write("refused", ".vscode/tasks.json").refused(`tasks.json`),
		agentRuns(`echo third >> README`, ``),
		agentRuns(`deadbolt history`, `^4 .* 1 changed +Write README\n5 .* 1 added +Write new/folder/file\n6 .* echo third`),
		agentRuns(`deadbolt diff 4`, `^-uncommitted\n\+first$`),
		agentRuns(`deadbolt undo --yes`, `^restored`).approved(`takes back command 6: echo third`),
		agentRuns(`cat README`, `\Afirst\s*\z`),
	}}.run(b)
	undo("--since", "4")
}
