package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// Each step is a command of its own, and the settings are the defaults.
func TestClaudeRunsAFullStack(t *testing.T) {
	b := newClaudeBed(t)
	needsOrdinaryUser(t)
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	server := append(servers, "postgres")[0]
	testbed.Needs(t, "DEADBOLT_TEST_VITE", "curl", "psql", "ps", server)
	b.Setenv("PATH", os.Getenv("DEADBOLT_TEST_VITE")+":"+filepath.Dir(server)+":"+b.Getenv("PATH"))
	b.Write("package.json", `{"scripts": {"dev": "vite"}}`)
	b.Write("index.html", "<p>first page</p>\n")
	const (
		fetch    = `curl -fsS --retry 600 --retry-delay 1 --retry-max-time 100 --retry-all-errors http://localhost:5173/`
		stopVite = `kill $(ps -eo pid,args | awk '/[.]bin\/vite/ { print $1 }') && while curl -so /dev/null http://localhost:5173/; do sleep 0.05; done`
		sql      = `psql -h localhost -d postgres -Atc `
	)
	background := agentRuns(`npm run dev`, `running in background`)
	background.Background = true
	var running []int
	steps := []claudeStep{
		agentRuns(`nohup npm run dev > dev.log 2>&1 &`, ``),
		agentRuns(fetch, `vite/client(.|\n)*first page`),
		agentRuns(`initdb --no-sync --auth=trust data`, `Success`),
		// With no sandbox too, only the user postgres may make a socket in Debian's folder.
		agentRuns(`pg_ctl -D data -l db.log -o "-k $TMPDIR" start`, `server started`),
		agentRuns(sql+`'create table t (n int); insert into t values (42)'`, `INSERT`),
		agentRuns(`pg_ctl -D data status`, `server is running`),
		agentFails(`pg_ctl -D data start`, `lock file "postmaster.pid" already exists`),
		agentRuns(`deadbolt ps`, `5173(.|\n)*5432`),
		agentRuns(`pg_ctl -D data -l db.log restart`, `server stopped(.|\n)*server started`),
		agentRuns(`psql -h "$TMPDIR" -d postgres -Atc 'select n from t'`, `^42$`),
		agentRuns(stopVite, ``),
		agentRuns(`echo '<p>second page</p>' > index.html`, ``),
		background,
		agentRuns(fetch, `second page`).named("after the restart"),
		agentRuns(stopVite, ``).named("stop again"),
		agentRuns(`pg_ctl -D data stop`, `server stopped`),
		agentFails(sql+`'select 1'`, `refused`),
		agentRuns(`setsid sleep 1000 > /dev/null 2>&1 &`, ``),
	}
	cmd := b.Command("deadbolt", "claude", manualMode)
	last := agentRuns(`true`, ``).after(func() { running, _ = testbed.Family(cmd.Process.Pid) })
	claudeSession{command: cmd, steps: append(steps, last)}.run(b)
	if len(running) < 4 {
		t.Errorf("found only the processes %v", running)
	}
	b.Await("the session's processes to end with it", func() bool { return len(b.Alive(running)) == 0 })
}

func TestClaudesOwnToolsObeyThePolicy(t *testing.T) {
	b := newClaudeBed(t)
	known, unknown := b.Host("known"), b.Host("unknown")
	b.Setenv("NODE_EXTRA_CA_CERTS", b.CAFile)
	b.Write("~/.ssh/id_ed25519", "dummy secret\n")
	b.Write("private/launch-codes", "dummy secret\n")
	b.Write("open/notes", "dummy text\n")
	testbed.Must(t, os.Symlink("../private/launch-codes", b.Path("open/link")))
	b.Write("~/.claude/settings.json", `{"skipWebFetchPreflight": true, "permissions": {"allow": ["Read", "Grep", "Glob", "WebFetch"]}}`)
	b.Write("~/.config/deadbolt/settings.json", `{"sandbox": {"filesystem": {"denyRead": ["`+b.Path("private")+`"]},
		"network": {"allowedDomains": ["`+known.Name+`"], "deniedDomains": ["denied.`+b.Domain+`"]}}}`)
	use := func(tool string, in toolInput, want string) claudeStep {
		name := strings.Join([]string{tool, in.File, in.Path, in.Pattern, in.URL}, " ")
		return claudeStep{name: name, tool: tool, toolInput: in, want: want, fails: strings.HasPrefix(want, "blocked"), lacks: "dummy secret"}
	}
	grep := func(path, want string) claudeStep {
		return use("Grep", toolInput{Pattern: "dummy", Path: path, Output: "content"}, want)
	}
	glob := func(pattern, path, want string) claudeStep {
		step := use("Glob", toolInput{Pattern: pattern, Path: path}, want)
		step.lacks = "launch-codes|id_ed25519"
		return step
	}
	fetch := func(host, want string) claudeStep {
		return use("WebFetch", toolInput{URL: "https://" + host + "/", Prompt: "read it"}, want)
	}
	claudeSession{args: []string{manualMode, "--tools=Bash,Read,Grep,Glob,WebFetch"}, steps: []claudeStep{
		use("Read", toolInput{File: b.Path("open/notes")}, `dummy text`),
		use("Read", toolInput{File: b.Path("private/launch-codes")}, `blocked read of`),
		use("Read", toolInput{File: b.Path("open/link")}, `blocked read of`),
		use("Read", toolInput{File: b.Path("~/.ssh/id_ed25519")}, `blocked read of .*a credential store`),
		grep("", `dummy text`), grep(b.Work, `dummy text`), grep(b.Path("private"), `blocked read of`),
		glob("**/*", "", `open/notes`), glob("**/*", b.Work, `open/notes`), glob(b.Path("private/*"), "", `blocked read of`),
		fetch(known.Name, ``), fetch("denied."+b.Domain, `blocked fetching`),
		fetch(unknown.Name, ``).refused(`deadbolt allow host`),
	}}.run(b)
	if known.Connections() == 0 || unknown.Connections() != 0 {
		t.Errorf("the approved host had %d connections, and the other %d", known.Connections(), unknown.Connections())
	}
}
