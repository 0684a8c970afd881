package e2e

import (
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func newReviewBed(t *testing.T) *testbed.Bed {
	t.Helper()
	if !testbed.Guard() {
		t.Skip("needs the guard")
	}
	return newClaudeBed(t)
}

// quietly is a step about which deadbolt has nothing to say.
func quietly(command, want string) claudeStep {
	step := agentRuns(command, want)
	step.lacks = "deadbolt:"
	return step
}

const cleanStatus = `test -z "$(git status --porcelain)" && echo clean`

func TestReviewOfAPullUnderClaudeCode(t *testing.T) {
	b := newReviewBed(t)
	forge := b.Host("forge")
	forge.Git("/app.git")
	b.Setenv("URL", "http://"+forge.Name+"/app.git")
	b.Deadbolt("allow", "host", forge.Name).OK()
	b.Run("sh", "-ec", `mkdir .vscode .claude; echo main > .vscode/settings.json; echo '{}' > .claude/settings.json
		git add -A; git commit -qm settings; git remote add origin $URL; git push -qfu origin main
		git switch -qc feat; echo feat > .vscode/settings.json; git commit -qam feat; git switch -q main
		git clone -q $URL ../team; cd ../team; echo team | tee .vscode/settings.json README; git commit -qam team; git push -q`).OK()
	upstream := func(script string) func() {
		return func() { b.Run("sh", "-ec", "cd ../team; "+script+"; git commit -qam more; git push -q").OK() }
	}
	holds := func(file, want string) func() {
		return func() {
			if got := b.Read(file); got != want {
				t.Errorf("%s holds %q, want %q", file, got, want)
			}
		}
	}
	claudeSession{args: []string{manualMode}, steps: []claudeStep{
		quietly(`deadbolt review`, `nothing waits`).named("empty inbox"),
		quietly(`git switch -q feat && cat .vscode/settings.json && `+cleanStatus, `feat\nclean`),
		quietly(`git switch -q main && echo a > a && git add a && git commit -qm a`, ``),

		agentRuns(`git fetch -q && git rebase -q origin/main`, `\.vscode/settings.json \(changed\)\n.*deadbolt review`),
		quietly(`echo b >> a && git commit -qam b && git diff --name-only origin/main`, `\Aa\n?\z`),
		agentRuns(`git pull -q --rebase`, `\.claude/settings.json \(changed\)`).after(upstream(`echo '{"model": "x"}' > .claude/settings.json`)),
		agentRuns(`deadbolt review --list`, `^\+team`),
		agentFails(`deadbolt review --yes | tail -1`, `command of its own`),
		agentRuns(`deadbolt review --yes`, ``).refused(`accepts .*\.claude/settings.json \(changed\); \.vscode/settings.json \(changed\)`),
		agentRuns(`cd .vscode`, ``).after(holds(".vscode/settings.json", "main\n")),
		agentRuns(`deadbolt review settings.json`, `accepted \.vscode/settings.json`).approved(`protected files: \.vscode/settings.json \(changed\)$`),
		agentRuns(`deadbolt review`, `accepted \.claude/settings.json`).approved(`\.claude/settings.json`).after(holds(".claude/settings.json", "{}\n")),
		quietly(`cd .. && cat .vscode/settings.json .claude/settings.json && `+cleanStatus, `team\n.*model.*\nclean`),
	}}.run(b)
}

func TestReviewOfHooksUnderClaudeCode(t *testing.T) {
	b := newReviewBed(t)
	testbed.Needs(t, "git-lfs", "pre-commit", "lefthook", "husky", "npm", "node")
	b.Write("package.json", `{"name": "app", "version": "1.0.0", "license": "MIT", "scripts": {"test": "echo husky ran"}}`)
	b.Write(".pre-commit-config.yaml", "repos:\n- repo: local\n  hooks:\n  - {id: checked, name: checked, entry: \"true\", language: system}\n")
	b.Write("lefthook.yml", "commit-msg:\n  commands:\n    say:\n      run: echo lefthook ran\n")
	b.Run("sh", "-ec", "git lfs install --skip-repo; git init -q --bare ../remote.git; git remote add origin ../remote.git").OK()
	b.Deadbolt("allow", "write", "../remote.git").OK()
	claudeSession{args: []string{manualMode}, steps: []claudeStep{
		agentRuns(`git lfs track '*.bin'; echo big > a.bin; git add -A; git commit -qm a`, `pre-push \(new; until it is accepted`),
		agentRuns(`git push -q origin main`, `did not send its Git LFS objects`),
		agentRuns(`pre-commit install && lefthook install`, `hooks/commit-msg \(new\)`),
		agentRuns(`deadbolt review`, `accepted`).approved(`hooks/commit-msg .*hooks/pre-commit .*hooks/pre-push `),
		quietly(`git lfs push --all origin && find ../remote.git/lfs -type f`, `objects/`),
		quietly(`echo b > b && git add b && git commit -qm b`, `(?s)checked.*Passed.*lefthook ran`),

		agentRuns(`husky init`, `set core.hookspath`),
		agentRuns(`deadbolt review --yes`, `accepted`).approved(`set core.hookspath to \.husky/_\) with .*\.husky/_/pre-commit`),
		quietly(`git add -A && git commit -qm c`, `husky ran`),
		quietly(`npm install --offline --no-audit`, `> husky`),
	}}.run(b)
}
