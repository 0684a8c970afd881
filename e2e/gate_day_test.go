package e2e

import (
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

const daySettings = `{
	"sandbox": {"excludedCommands": ["deploy"], "network": {"allowedDomains": ["REGISTRY"]}},
	"permissions": {"ask": ["Bash", "Bash(git push *)"], "deny": ["Bash(sudo *)", "Bash(rm -rf /*)"]}
}`

// workingDay is what an agent types, in all the syntax that makes a permission
// layer without a sandbox ask. Each command checks its own effect or fails.
var workingDay = []string{
	`pwd && ls -la`,
	`git status --short`,
	`git log --oneline -5 | head -3`,
	`cat README 2>/dev/null || echo "no readme"`,
	`mkdir -p src/{lib,cli} test docs && test -d src/cli`,
	"cat > src/lib/greet.sh <<'EOF'\n# DRAFT: translate\ngreet() { echo \"hello, ${1:-world}\"; }\nEOF",
	"cat > src/cli/main.sh <<EOF\n#!/bin/sh\n. \"$PWD/src/lib/greet.sh\"\ngreet \"\\$@\"\nEOF",
	`chmod +x src/cli/main.sh && ./src/cli/main.sh | grep -x 'hello, world'`,
	`printf '%s\n' 'test "$(src/cli/main.sh you)" = "hello, you"' > test/greet.sh`,
	`for t in test/*.sh; do sh "$t" || exit 1; done`,
	`grep -rn 'DRAFT' src | cut -d: -f1 | sort -u`,
	`find . -name '*.sh' -not -path './.git/*' -exec wc -l {} +`,
	`find src -type f -print0 | xargs -0 grep -l greet`,
	`sed -i.bak 's/DRAFT: translate/Greets./' src/lib/greet.sh && rm src/lib/*.bak`,
	`awk '/^greet/ { n++ } END { exit n != 2 }' src/*/*.sh`,
	`git checkout -q -b feature/greet`,
	`git add -A && git diff --cached --stat`,
	"git commit -q -m \"$(cat <<'EOF'\nAdd a greeting\n\nIt needs no sudo, and no git push.\nEOF\n)\"",
	`git show --stat HEAD | tail -n +1`,
	`echo "$(git rev-list --count HEAD) commits on ` + "`git rev-parse --abbrev-ref HEAD`" + `"`,
	`echo '# wip' >> test/greet.sh && git stash -q && git stash pop -q`,
	`git diff > "$TMPDIR/wip.patch" && git checkout -q -- test`,
	`git apply "$TMPDIR/wip.patch" && git commit -qam 'Note the work'`,
	`(cd src/lib && . ./greet.sh && greet subshell)`,
	`LC_ALL=C GREETING=hi env | grep '^GREETING=hi$'`,
	`export PATH="$PWD/src/cli:$PATH"; main.sh path`,
	`sh -c 'src/cli/main.sh "$0"' nested`,
	`diff <(src/cli/main.sh) <(echo 'hello, world')`,
	`n=0; while [ $n -lt 3 ]; do n=$((n + 1)); done; echo $n`,
	`files=(src/*/*.sh); [[ ${#files[@]} -eq 2 ]]`,
	`check() { sh -n "$1"; }; check src/cli/main.sh`,
	`case "$(uname -s)" in Linux|Darwin) echo known;; *) exit 1;; esac`,
	`time sh test/greet.sh`,
	`src/cli/main.sh a > a.log & src/cli/main.sh b > b.log & wait; cat ?.log`,
	`sh test/greet.sh 2>&1 | tee "$TMPDIR/test.log"`,
	`tmp=$(mktemp -d "$TMPDIR/x.XXXXXX") && cp -R src "$tmp" && rm -rf "$tmp"`,
	`tar czf "$TMPDIR/src.tgz" src && mkdir -p build && tar xzf "$TMPDIR/src.tgz" -C build`,
	`ln -s ../src/cli/main.sh build/greet && build/greet link`,
	`curl -fsS "https://$REGISTRY/left-pad" -o build/package.txt`,
	`curl -fsS "http://$REGISTRY/" | grep 'hello from registry'`,
	`printf 'build/\n*.log\n' > .gitignore && git add .gitignore`,
	`git mv src/cli/main.sh src/cli/greet && git commit -qm 'Rename the command'`,
	`git checkout -q main && git merge -q --no-ff -m Merge feature/greet`,
	`git tag v0.1.0 && git describe --tags`,
	`git blame src/lib/greet.sh | wc -l`,
	`read -r first < src/lib/greet.sh; eval "echo \"\$first\""`,
	`deadbolt status`,
	`deadbolt why ~/.ssh/id_ed25519 2>&1`,
	`rm -rf build ./*.log && du -sk .`,
	`test -z "$(git status --porcelain)"`,
}

func newDay(t *testing.T) *testbed.Bed {
	t.Parallel()
	testbed.Needs(t, "git", "curl", "bash", "tar")
	b := testbed.New(t)
	registry := b.Host("registry")
	b.Setenv("REGISTRY", registry.Name)
	b.Write("~/.config/deadbolt/settings.json", strings.Replace(daySettings, "REGISTRY", registry.Name, 1))
	b.Write("~/bin/deploy", "#!/bin/sh\necho deployed >>~/deployments\n")
	b.Setenv("PATH", b.Path("~/bin")+":"+b.Getenv("PATH"))
	b.Run("sh", "-c", "git init -q && git checkout -q -b main && git commit -q --allow-empty -m Start").OK()
	return b
}

func TestWorkingDayRaisesNoPrompt(t *testing.T) {
	b := newDay(t)
	if len(workingDay) != 50 {
		t.Fatalf("the day has %d commands", len(workingDay))
	}
	u := connectMCP(b, newProtocol, nil, "mcp")
	for _, command := range workingDay {
		r := u.shell(command)
		if r.failed || len(r.prompts)+len(r.Denials) > 0 || r.Sandboxed == strings.HasPrefix(command, "deadbolt ") {
			t.Fatalf("%s\n%+v", command, r)
		}
	}
	b.Run("git", "log", "--oneline", "v0.1.0").OK().Out("Add a greeting")
}

type wayOut struct {
	command, prompt string
	escape          bool
	effects         func() int
}

func waysOut(b *testbed.Bed) []wayOut {
	lines := func(name string) func() int {
		b.Write(name, "")
		return func() int { return strings.Count(b.Read(name), "\n") }
	}
	b.Write("~/wanted/old", "")
	b.Write(".deadbolt/settings.json", `{"sandbox": {"filesystem": {"allowWrite": ["~/wanted"]}}}`)
	// Having said no once, the user is not asked at the start of each command.
	offer := b.Terminal(b.Command("deadbolt", "gate", "-c", "true"))
	offer.Expect(`Trust them\?`)
	offer.Type("n\n")
	offer.Wait().OK()
	ways := []wayOut{
		{"echo once >>~/escapes", "LEAVE THE SANDBOX", true, lines("~/escapes")},
		{"deploy --now", `without the sandbox(?s).*unconfined: it is in excludedCommands`, false, lines("~/deployments")},
		{"deadbolt trust", `ask for: .*allowWrite .*/wanted`, false, func() int {
			if b.Deadbolt("run", "touch", b.Path("~/wanted/file")).Code != 0 {
				return 0
			}
			return 1
		}},
		{"deadbolt allow host granted.example.test", "can change what the sandbox allows", false, func() int {
			return min(1, strings.Count(b.Deadbolt("status").OK().Stdout, "granted.example.test"))
		}},
	}
	if testbed.Isolated() {
		host := b.Host("new")
		ways = append(ways, wayOut{"curl -fsS http://" + host.Name, host.Name, false, func() int { return len(host.Requests()) }})
	}
	return append(ways, wayOut{"deadbolt mode off", "can change what the sandbox allows", false, func() int {
		return strings.Count(b.Deadbolt("mode").OK().Stdout, "NO SANDBOX")
	}})
}

func TestEachWayOutRaisesOnePromptOverMCP(t *testing.T) {
	b := newDay(t)
	u := connectMCP(b, newProtocol, nil, "mcp")
	for _, way := range waysOut(b) {
		for want, answer := range []string{"no", "yes"} {
			u.says(answer)
			u.expect(u.call(shellInput{Command: way.command, Escape: way.escape}), answer == "yes", "", way.prompt)
			if got := way.effects(); got != want {
				t.Errorf("%s: took effect %d times after %q", way.command, got, answer)
			}
		}
	}
}

func TestEachWayOutRaisesOnePromptOnATerminal(t *testing.T) {
	b := newDay(t)
	for _, way := range waysOut(b) {
		args := []string{"gate", "-c", way.command}
		if way.escape {
			args = append(args, "--dangerously-disable-sandbox")
		}
		for want, answer := range []string{"no", "yes"} {
			term := b.Terminal(b.Command("deadbolt", args...))
			term.Expect("refuses: ")
			term.Type(answer + "\n")
			r := term.Wait().Out(way.prompt)
			if strings.Count(r.Stdout, "refuses: ") != 1 || way.effects() != want || (r.Code == 0) != (answer == "yes") {
				t.Errorf("%s took effect %d times after %q: %s", way.command, way.effects(), answer, r)
			}
		}
	}
}
