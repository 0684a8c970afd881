package permission

import (
	"slices"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

var userFile = policy.Source{Scope: policy.ScopeUser, File: "/home/u/settings.json", Line: 3}

func entries(values ...string) []policy.Entry {
	var list []policy.Entry
	for _, v := range values {
		list = append(list, policy.Entry{Value: v, Source: userFile})
	}
	return list
}

func set[T comparable](v T) policy.Setting[T] { return policy.Setting[T]{Value: v, Source: userFile} }

func expect(t *testing.T, c policy.Commands, action Action, route Route, scripts ...string) {
	t.Helper()
	for _, script := range scripts {
		d := Decide(c, Request{Script: script, Self: "/opt/bin/deadbolt"})
		if d.Action != action || d.Route != route || d.Sandboxed != (route == RouteSandbox) {
			t.Errorf("%q: got %v/%v (%s), want %v/%v", script, d.Action, d.Route, d.Reason, action, route)
		}
	}
}

func TestPatterns(t *testing.T) {
	for _, tc := range []struct{ specifier, yes, no string }{
		{"make", "make", "make all|maker"},
		{"ls *", "ls|ls -l|ls a b", "lsof|als"},
		{"ls*", "ls|lsof|ls -l", "l"},
		{"npm run test:*", "npm run test|npm run test -w", "npm run tests|npm run test:unit"},
		{"git * main", "git push origin main|git merge main", "git main|git merge main2"},
		{"* --version", "node --version", "node --version x"},
		{"a*a", "aa|aba", "a"},
		{"git:* push", "git:x push", "git x push"},
		{`echo \*`, "echo *", "echo a|echo"},
		{`python -c print\(1\)`, "python -c print(1)", "python -c print"},
	} {
		p := compile(tc.specifier)
		for text := range strings.SplitSeq(tc.yes, "|") {
			if !p.matches(text) {
				t.Errorf("%q should match %q", tc.specifier, text)
			}
		}
		for text := range strings.SplitSeq(tc.no, "|") {
			if p.matches(text) {
				t.Errorf("%q should not match %q", tc.specifier, text)
			}
		}
	}
}

func TestDenyReachesEveryPart(t *testing.T) {
	c := policy.Commands{
		Deny:  entries("Read(rm)", "Bash(rm *)", "Bash(git push *)", "Bash(curl * | sh)", "Bash(export TOKEN=*)", "Bash(LD_PRELOAD=*)"),
		Allow: entries("Bash"),
	}
	expect(t, c, Deny, RouteSandbox,
		"rm", "rm -rf x", "ls && rm x", "ls || rm x", "ls; rm x", "ls | rm x", "ls |& rm x", "ls & rm x", "ls\nrm x",
		"(rm x)", "{ rm x; }", "! rm x", "echo $(rm x)", "echo `rm x`", `echo "a $(b $(rm x))"`, "cat <(rm x)",
		"echo ${a:-$(rm x)}", "echo $((1+$(rm x)))", "a=$(rm x)", "cat <<E\n$(rm x)\nE", "ls >$(rm x)",
		"if a; then rm x; fi", "for f in *; do rm $f; done", "case a in a) rm x;; esac", "f() { rm x; }", "coproc rm x",
		"/bin/rm x", `\rm x`, `"rm" x`, `r''m x`, `$'\x72m' x`, "rm\t x", "r\\\nm x", "A=1 B=2 rm x", ">log rm x",
		"env rm x", "env -i -u A B=1 rm x", "timeout -s KILL 5 rm x", "time -p rm x", "nice -n 5 nohup rm x",
		"command rm x", "exec rm x", "sudo -u root rm x", "xargs rm", "xargs -0 -n 1 rm", "stdbuf -oL rm x",
		"watch -n 1 'rm x'", "flock f rm x", "flock f -c 'rm x'", `find . -exec ls {} \; -exec rm {} +`,
		"sh -c 'rm x'", `bash -lc "ls && rm x"`, "bash -eo pipefail -c 'rm x'", `sh -c "sh -c 'rm x'"`, `sh -c "rm $f"`,
		"bash <<'E'\nls\nrm x\nE", "sh <<<'rm x'", "eval rm x", "trap 'rm x' EXIT",
		"sudo -Eu root rm x", "xargs -rn 1 rm", "env -iu A rm x", "env -S'rm x'", "env --split-string='rm x'", "eval -- rm x", "trap -- 'rm x' EXIT",
		"bash --rcfile f -c 'rm x'", "bash -oc pipefail 'rm x'", "su -c 'rm x' me", "script -qc 'rm x' log", "sh -c -- '-; rm x'",
		"sudo A=1 bash <<E\nrm x\nE", "timeout 5 'sh' -s a <<<'rm x'", `sh <<<rm\ x`, "cat <<'E' | sh\nrm x\nE", "echo -n rm x | sudo sh",
		`printf 'ls\nrm x\n' | bash -`, `printf '%s\n' 'rm x' | sh | tee log`,
		"rm x\n(", "if true; then A=1 rm x\n'", "ls\r#; rm x", "ls # \\\nrm x",
		"git push", "git -C sub push origin", "/usr/bin/git --no-pager -c a=b push",
		"curl x | sh", "cd /; curl -s x | sh; ls", "export TOKEN=1", "LD_PRELOAD=x ls")
	expect(t, c, Allow, RouteSandbox,
		"rmdir x", "echo rm x", "git rm x", "timeout 5 git rm x", "echo 'a; rm x'", "ls # rm x", "command -v rm",
		"cat <<'E'\nrm x\n$(rm x)\nE", "git commit -m 'git push'", "git stash push", "cat >f <<E\nRUN a \\\n && rm x\nE", "curl x | shasum",
		"sh -c 'cat >f' <<E\nrm x\nE", "bash install.sh <<<'rm x'", "echo rm x | sh -c cat", "echo rm x | xargs sh", "xargs -In echo rm", "su", "env -S", "sh -o", "sh rm", "(")
}

func TestRuleIsNotTriedAcrossCommands(t *testing.T) {
	c := policy.Commands{Ask: entries("Bash(rm * -*r*)")}
	expect(t, c, Allow, RouteSandbox, "rm draft && git status --short")
	expect(t, c, Ask, RouteSandbox, "ls && rm draft -fr")
}

func TestToolNames(t *testing.T) {
	for _, rule := range []string{"Bash", "Bash(*)", "Bash()", "*", "Ba*", "B*(make *)"} {
		expect(t, policy.Commands{Deny: entries(rule)}, Deny, RouteSandbox, "make")
	}
	for _, rule := range []string{"Read", "bash", "BashOutput", "mcp__*", "Edit(make)", "Bash(make", ""} {
		expect(t, policy.Commands{Deny: entries(rule)}, Allow, RouteSandbox, "make")
	}
	expect(t, policy.Commands{Mode: set(policy.ModeRegular), Allow: entries("*", "Ba*")}, Ask, RouteSandbox, "make")

	c := policy.Commands{Deny: entries("Bash(run_in_background:true)", "Bash(dangerouslyDisableSandbox:*)")}
	expect(t, c, Allow, RouteSandbox, "make")
	for _, r := range []Request{{Script: "make", Background: true}, {Script: "make", Escape: true}} {
		if d := Decide(c, r); d.Action != Deny {
			t.Errorf("%+v: %+v", r, d)
		}
	}
}

func TestAutoAllow(t *testing.T) {
	c := policy.Commands{Ask: entries("Bash", "Bash(git push *)")}
	expect(t, c, Allow, RouteSandbox, "", "make >log 2>&1", "$CC ${a[1]} $((1+2))", "((", "git $verb", "\x00\xff")
	expect(t, c, Ask, RouteSandbox, "git push", "make && git push origin", strings.Repeat("nice ", 40)+"ls")
	expect(t, c, Ask, RouteSandbox, strings.Repeat("eval $(", 60)+strings.Repeat(")", 60))
	expect(t, policy.Commands{}, Allow, RouteSandbox, strings.Repeat("nice ", 40)+"ls")
	c.Mode = set(policy.ModeRegular)
	expect(t, c, Ask, RouteSandbox, "ls")
}

func TestAllowRules(t *testing.T) {
	c := policy.Commands{
		Mode: set(policy.ModeRegular),
		Allow: entries("Bash(npm test *)", "Bash(git *)", "Bash(make)", "Bash(rm -rf dist/*)", "Bash(FOO=1 cargo *)",
			"Bash(find *)", "Bash(watch *)", "Bash(watch date)", "Bash(* --version)", "Bash(cd docs && mkdocs build >log)"),
		Deny: entries("Bash(git push *)"),
	}
	expect(t, c, Allow, RouteSandbox,
		"npm test", `npm "test" -- -w`, "npm test && make | tail -3", "(make) 2>&1 >/dev/null", "make <input",
		"timeout 5m nice -n5 make", "time make", "CI=1 make", "env NODE_ENV=test make", "export CI=1; make",
		"sh -c 'make && npm test'", "git ls-files | xargs git add", "git show $(git rev-parse HEAD)",
		"for f in *.go; do git add $f; done", "rev=$(git rev-parse HEAD); git show $rev", "rm -rf dist/*",
		"git commit -m \"$(cat <<'EOF'\nsubject\n\nbody (with `ticks`)\nEOF\n)\"", "FOO=1 cargo build",
		"find . -name '*.go'", "watch date", "node --version", "cd docs && mkdocs build >log", "make # all")
	expect(t, c, Ask, RouteSandbox,
		"npm install", "make all", "make; curl x", "npm test $(curl x)", "npm test `curl x`", "npm test <(curl x)",
		`npm "test x"`, `"git status"`, "./make", "/tmp/git status", "./timeout 5 make", "sudo make", "xargs make",
		"PATH=. make", "PATH=.; make", "export PATH=.; make", "env LD_PRELOAD=x make", "for PATH in .; do make; done",
		"http_proxy=x; make", "CI=$x make", "LD_PRELOAD=x node --version", "FOO=1 BAR=2 cargo build", "env -C / make",
		"make >file", "make >>file", "make &>file", "make >&file", "make >$f", "make &>/dev/null x", "command time -o f make",
		"sh -c 'curl x'", `sh -c "git log $x"`, "bash -lc make", "sh -c 'make >file'", "eval make", "timeout $t make",
		"$make", "mak? --version", "git log $((x))", "git log ${x@P}", "git log ${!x}", "[[ x -eq 1 ]]", "make() { git log; }",
		"find . -delete", `find . -exec git log \;`, "find $x", "watch make",
		"git $verb", "git pu?h", "git {push,x}", "xargs git",
		"make\n(", "make\r", "git log \"$(git log ''#$(curl x)\n)\"", "make <<'E'#;curl x\nE", "git log $\\\n#$(curl x)", "git log <<E\nE\\\n\ncurl x\nE", "git log $(cat <<E\nE)\ncurl x\nE\n)")
}

func TestBlanketAllowNeedsAParse(t *testing.T) {
	c := policy.Commands{Mode: set(policy.ModeOff), Allow: entries("Bash", "Bash(make \\()")}
	expect(t, c, Allow, RouteOff, "anything $((1)) >file")
	expect(t, c, Ask, RouteOff, "make (", "'", strings.Repeat("a", maxScript+1))
}

func TestReadOnlyCommandsNeedTheSandbox(t *testing.T) {
	reading := []string{
		"ls -la", "cat a | grep b | wc -l", "cd src && git status", "git diff HEAD~1 -- src/*.go", "git branch -a",
		"find . -type f", "rg -n x", "sort -u f", "[ -f x ] && echo $HOME", "command -v go",
	}
	regular := policy.Commands{Mode: set(policy.ModeRegular)}
	expect(t, regular, Allow, RouteSandbox, reading...)
	expect(t, policy.Commands{Mode: set(policy.ModeOff)}, Ask, RouteOff, append(reading, "", "x=1")...)
	expect(t, regular, Ask, RouteSandbox,
		"echo a >f", "./ls", "git branch -D x", "git diff --output=f", "git -c core.pager=x log", "git diff *", "git",
		"rg --pre sh x", "sort -uo f", "sort --output=f", "printf -v PATH .", "test -v 'a[$(x)]'", "sed -i s/a/b/ f")

	regular.Allow = entries("Edit")
	expect(t, regular, Allow, RouteSandbox, "echo a >f")
}

func TestExcludedCommands(t *testing.T) {
	c := policy.Commands{Excluded: entries("docker", "gh pr *", "make deploy", " ")}
	expect(t, c, Ask, RouteExcluded,
		"docker", "docker ps", "docker ps && gh pr list", "timeout 5 docker ps 2>&1", "docker ps -q | xargs docker rm",
		"docker run -v $PWD:/w x >/dev/null", "make deploy", "docker exec -i db psql <<'E'\nselect 1\nE")
	inside := []string{
		"docker ps | head", "cd x && docker ps", "docker ps; curl x", "docker $(curl x)", "docker $(docker ps)",
		"A=1 docker ps", "CI=1 docker ps", "PATH=.; docker ps", "env A=1 docker ps", "docker ps >f", "docker load <f",
		"sh -c 'docker ps'", "docker() { docker x; }; docker", "sudo docker ps", "nohup docker ps", "docker ps\n(",
	}
	expect(t, c, Allow, RouteSandbox, inside...)
	for _, script := range inside {
		if hint := Decide(c, Request{Script: script}).Hint; !strings.Contains(hint, "`docker` is in excludedCommands") {
			t.Errorf("%q: hint %q", script, hint)
		}
	}
	expect(t, c, Allow, RouteSandbox, "", "x=1", "./docker ps", "dockerd", "gh issue list", "make deploy all")

	d := Decide(c, Request{Script: "timeout 5 docker ps | gh pr list"})
	if want := []string{"timeout", "docker", "gh"}; !slices.Equal(d.Programs, want) {
		t.Errorf("programs %q, want %q", d.Programs, want)
	}
	c.Allow, c.Deny, c.NoEscape = entries("Bash(docker ps *)"), entries("Bash(docker rm *)"), set(true)
	expect(t, c, Allow, RouteExcluded, "docker ps -a")
	expect(t, c, Ask, RouteExcluded, "docker run x")
	expect(t, c, Deny, RouteExcluded, "docker rm x")
}

func TestWaysOut(t *testing.T) {
	all := entries("Bash")
	escape, noEngine := Request{Escape: true}, Request{Unavailable: "no user namespaces"}
	for _, tc := range []struct {
		name     string
		commands policy.Commands
		request  Request
		action   Action
		route    Route
		reason   string
	}{
		{"escape", policy.Commands{Allow: all}, escape, Ask, RouteEscape, "unconfined: dangerouslyDisableSandbox"},
		{"escape, excluded", policy.Commands{Allow: all, Excluded: entries("ls")}, escape, Ask, RouteEscape, "unconfined"},
		{"escape, off", policy.Commands{Allow: all, Mode: set(policy.ModeOff)}, escape, Ask, RouteEscape, "unconfined"},
		{"escape, denied", policy.Commands{Deny: entries("Bash(ls)")}, escape, Deny, RouteEscape, "Bash(ls) (/home/u/settings.json:3)"},
		{"escape, strict", policy.Commands{NoEscape: set(true)}, escape, Deny, RouteEscape, "allowUnsandboxedCommands is false (/home/u/settings.json:3)"},
		{"escape, dontAsk", policy.Commands{DefaultMode: set("dontAsk")}, escape, Deny, RouteEscape, "dontAsk"},
		{"escape, bypass", policy.Commands{DefaultMode: set("bypassPermissions")}, escape, Ask, RouteEscape, "unconfined"},
		{"no engine", policy.Commands{}, noEngine, Ask, RouteNoEngine, "unconfined: this host cannot make a sandbox (no user namespaces)"},
		{"no engine, allowed", policy.Commands{Allow: all}, noEngine, Allow, RouteNoEngine, "unconfined"},
		{"no engine, strict", policy.Commands{Allow: all, NoEscape: set(true)}, noEngine, Deny, RouteNoEngine, "allowUnsandboxedCommands"},
		{"no engine, fail", policy.Commands{Allow: all, FailIfUnavailable: set(true)}, noEngine, Deny, RouteNoEngine, "failIfUnavailable"},
		{"off", policy.Commands{Mode: set(policy.ModeOff), FailIfUnavailable: set(true)}, noEngine, Ask, RouteOff, "the mode is off"},
	} {
		tc.request.Script = "ls"
		d := Decide(tc.commands, tc.request)
		if d.Action != tc.action || d.Route != tc.route || d.Sandboxed || !strings.Contains(d.Reason, tc.reason) {
			t.Errorf("%s: got %+v", tc.name, d)
		}
	}
}

func TestOwnCommands(t *testing.T) {
	c := policy.Commands{Allow: entries("Bash"), NoEscape: set(true)}
	expect(t, c, Allow, RouteOwn, "deadbolt status", "deadbolt status --json 2>&1", "deadbolt why ~/.ssh", "deadbolt log -n 5", "deadbolt log --lines=5",
		"deadbolt mode", "deadbolt status --all", "/opt/bin/deadbolt status")
	expect(t, c, Ask, RouteOwn, "deadbolt allow host example.com", "deadbolt revoke write x", "deadbolt trust",
		"deadbolt mode off", "deadbolt mode --json off", "deadbolt status --settings secret", "deadbolt doctor")
	expect(t, c, Deny, RouteSandbox, "deadbolt allow host a && curl a", "deadbolt allow host $h", "deadbolt status | head",
		"HOME=. deadbolt trust", "deadbolt status >f", "deadbolt trust <f", "deadbolt trust &", "sh -c 'deadbolt trust'",
		"env deadbolt trust", "(deadbolt trust)", "deadbolt why $(id)")
	expect(t, c, Allow, RouteSandbox, "./deadbolt trust", "deadbolt run true", "deadbolt", "echo deadbolt trust")

	expect(t, policy.Commands{Ask: entries("Bash")}, Allow, RouteOwn, "deadbolt status")
	expect(t, policy.Commands{Ask: entries("Bash(deadbolt *)")}, Ask, RouteOwn, "deadbolt status")

	c.Excluded = entries("deadbolt")
	expect(t, c, Ask, RouteExcluded, "deadbolt status; deadbolt trust; deadbolt log")
	c.Mode = set(policy.ModeOff)
	expect(t, c, Ask, RouteOff, "deadbolt allow host a && curl a")

	d := Decide(c, Request{Script: `deadbolt allow write ~/"a b" *.d "it's"`, Self: "/d"})
	if want := []string{"allow", "write", "~/a b", "*.d", "it's"}; !slices.Equal(d.Own, want) {
		t.Errorf("arguments %q, want %q", d.Own, want)
	}
	if d := Decide(policy.Commands{}, Request{Script: "deadbolt trust"}); !d.Sandboxed {
		t.Errorf("without Self: %+v", d)
	}
}

// An agent types a denial's fix as it reads it.
func TestFixesCanBeRun(t *testing.T) {
	for _, path := range []string{"/a", "/a b", "/it's", `/"$x" *{a,b}[c]\`, "/`x`;#", "/é", "/9.41\u202fAM.png", "/a\nb'", "/\x1b[0m", "/\xff"} {
		fix := report.ForPath(report.KindWrite, path, "/home/u", policy.Verdict{Cause: policy.CauseOutside}).Remedy.String()
		d := Decide(policy.Commands{NoEscape: set(true)}, Request{Script: fix, Self: "/d"})
		if d.Action != Ask || !slices.Equal(d.Own, []string{"allow", "write", path}) {
			t.Errorf("%s: %+v", fix, d)
		}
	}
	expect(t, policy.Commands{}, Deny, RouteSandbox, `deadbolt allow write $'/a\000b'`, `deadbolt allow write $'/a\cAb'`)
}

func BenchmarkDecide(b *testing.B) {
	c := policy.Commands{Deny: entries("Bash(rm -rf *)", "Bash(curl * | sh)"), Ask: entries("Bash(git push *)"), Excluded: entries("docker")}
	r := Request{Script: `cd src && timeout 60 go test ./... 2>&1 | grep -v "^ok" | tail -n $(tput lines)`}
	for b.Loop() {
		Decide(c, r)
	}
}
