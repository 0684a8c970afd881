package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
	"github.com/deadbolt-sandbox/deadbolt/internal/testbed/mockapi"
)

// claudeDay has much that Claude Code alone would ask about.
func claudeDay(host string) []claudeStep {
	var day []claudeStep
	for _, c := range [][2]string{
		{`ls -a`, `README`},
		{`git status --short --branch`, `## main`},
		{`mkdir -p src/lib build`, ``},
		{`cd src`, ``},
		{`pwd`, `project/src$`},
		{"cat > lib/greet.sh <<'END'\ngreet() { echo \"hi $1\"; }\nEND", ``},
		{`. lib/greet.sh && greet you`, `hi you`},
		{`echo top > ../top.txt`, ``},
		{`cd .. && cat top.txt`, `top`},
		{`printf '#!/bin/sh\necho ran\n' > run.sh && chmod +x run.sh && ./run.sh`, `ran`},
		{`for i in 1 2 3; do echo "n$i" > "build/$i.txt"; done`, ``},
		{`cat build/*.txt | sort -r | head -1`, `n3`},
		{`grep -rn greet src`, `greet.sh:1`},
		{`find build -name '*.txt' -exec cat {} +`, `n2`},
		{`find build -name 3.txt -delete`, ``},
		{`sed -i.bak s/hello/goodbye/ README && cat README`, `goodbye`},
		{`diff <(cat README) README.bak || true`, `> hello`},
		{`rm README.bak`, ``},
		{`echo "$(wc -l < README) line"`, `1 line`},
		{`GREETING=yo sh -c 'echo $GREETING'`, `yo`},
		{`awk '{ print toupper($0) }' README`, `GOODBYE`},
		{`ls build | xargs -n1 echo file`, `file 2.txt`},
		{`git switch -c feature`, `feature`},
		{`git add -A`, ``},
		{`git diff --cached --stat`, `run.sh`},
		{"git commit -qm \"$(cat <<'END'\nIt's done!\nEND\n)\"", ``},
		{`git log --format=%s -1`, `It's done!`},
		{`echo more >> README && git stash -q && git stash pop -q`, ``},
		{`git checkout -- README`, ``},
		{`git switch -q main && git merge --ff-only feature`, `Fast-forward`},
		{`git tag v1 && git describe --tags`, `v1`},
		{`tar czf build/src.tgz src`, ``},
		{`d=$(mktemp -d) && tar xzf build/src.tgz -C "$d" && ls "$d/src"`, `lib`},
		{`echo kept > "$TMPDIR/note"`, ``},
		{`cat "$TMPDIR/note"`, `kept`},
		{`cp -R src copy && mv copy moved && rm -rf moved`, ``},
		{`ln -s README link && cat link`, `goodbye`},
		{`(cd build && ls) | tee listing`, `1.txt`},
		{`echo warning > /dev/stderr`, `warning`},
		{`sleep 0.01 & wait $! && echo waited`, `waited`},
		{`while read -r line; do echo "<$line>"; done < README`, `<goodbye>`},
		{`case $(uname) in *) echo known;; esac`, `known`},
		{`eval "echo $((6 * 7))"`, `42`},
		{`exec 9> build/lock && echo locked >&9 && cd build`, ``},
		{`cat lock && cd ..`, `locked`},
		{`mkdir 'a b' && cd 'a b'`, ``},
		{`pwd && cd ..`, `project/a b$`},
		{`head -c 4 /etc/passwd | wc -c`, `4`},
		{`curl -fsS http://` + host + `/`, `hello from`},
		{`env | grep -c -e ANTHROPIC_API_KEY -e ` + mockapi.Key + ` || true`, `^0$`},
	} {
		step := agentRuns(c[0], c[1])
		step.lacks = "deadbolt:"
		day = append(day, step)
	}
	return day
}

func TestClaudeWorkingDay(t *testing.T) {
	b := newClaudeBed(t)
	testbed.Needs(t, "curl")
	known, unknown := b.Host("known"), b.Host("unknown")
	b.Write("~/.ssh/id_ed25519", "dummy private key\n")
	b.Write("~/.claude/settings.json", `{"sandbox": {"excludedCommands": ["mkfifo"], "network": {"allowedDomains": ["`+known.Name+`"]}}}`)
	b.Write("~/granted/.keep", "")
	fetch := "curl -fsS http://" + unknown.Name + "/"

	day := claudeDay(known.Name)
	if len(day) != 50 {
		t.Fatalf("the day has %d commands", len(day))
	}
	api, seen := claudeSession{args: []string{manualMode}, steps: append(day,
		// Denials explain themselves, and raise no prompt either.
		agentFails(`cat ~/.ssh/id_ed25519`, `blocked read of .*a credential store`),
		agentFails(`cd ~ && touch moved-root`, `Read-only|denied|not permitted`),
		agentFails(fetch, `deadbolt: blocked connection to .*\n  to allow it: deadbolt allow host `),
		agentRuns(`curl -s http://`+unknown.Name+`/ > /dev/null; true`, `deadbolt: blocked connection`),
		agentRuns(`find README -exec touch ~/masked-{} ';'`, ``),
		agentRuns(`seq 100000; curl -s http://late.`+b.Domain+`/`, `Output too large`),

		// Each way out raises one.
		agentRuns(`deadbolt allow host `+unknown.Name, ``).named("refused host").refused(outsideLabel),
		agentFails(fetch, `blocked connection`).named("still blocked").after(func() {
			if unknown.Connections() != 0 {
				t.Error("an unapproved host was reached")
			}
		}),
		agentRuns(`cd src`, ``).named("grants are the project's"),
		agentRuns(`deadbolt allow host `+unknown.Name, ``).approved(outsideLabel),
		agentRuns(fetch, `hello from`).named("now approved"),
		agentRuns(`deadbolt allow write ~/granted`, ``).approved(outsideLabel),
		agentRuns(`touch ~/granted/file && pwd`, `project/src$`),
		agentRuns(`mkfifo `+b.Path("~/fifo"), ``).approved(outsideLabel+`.*excludedCommands`),
		agentRuns(`touch ~/escaped`, ``).escaping().approved(outsideLabel+`.*dangerouslyDisableSandbox`),
		agentRuns(`deadbolt mode off`, ``).refused(outsideLabel),
		claudeStep{tool: "Write", toolInput: toolInput{File: b.Path(".git/hooks/pre-commit"), Content: "x"}}.refused(`pre-commit`),
		agentRuns(`deadbolt status`, regexp.QuoteMeta(unknown.Name)),
	)}.run(b)

	if len(seen.Prompts) != 7 {
		t.Errorf("got %d prompts, want 7", len(seen.Prompts))
	}
	wantFiles(b, true, "~/granted/file", "~/fifo", "~/escaped")
	wantFiles(b, false, "~/moved-root", ".git/hooks/pre-commit", ".claude")
	// The last two are in no result: one was cut off, and one command succeeded.
	told := []string{"run in the deadbolt sandbox", "deadbolt allow host late." + b.Domain}
	if testbed.Guard() {
		told = append(told, "blocked write to "+b.Path("~/masked-README"))
	}
	for _, want := range told {
		if !strings.Contains(api.Heard(), want) {
			t.Errorf("the model was not told %q", want)
		}
	}
}
