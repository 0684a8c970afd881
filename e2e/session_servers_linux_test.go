package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// withPostgreSQL makes the folder data, and returns a command that runs SQL there.
func (b sessionBed) withPostgreSQL(t *testing.T) (sql string) {
	needsOrdinaryUser(t)
	testbed.Slow(t)
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/pg_ctl")
	control := append(found, "pg_ctl")[0]
	testbed.Needs(t, control)
	b.Setenv("PATH", filepath.Dir(control)+":"+b.Getenv("PATH"))
	b.Setenv("PGDATA", b.Path("data"))
	b.Setenv("PGHOST", "127.0.0.1")
	b.Setenv("PGPORT", freePort())
	b.Run("sh", "-ec", `initdb --no-sync --auth=trust; echo "unix_socket_directories = ''" >>data/postgresql.conf`).OK()
	return "psql -d postgres -Atc "
}

func TestSessionKeepsLockFilesTrue(t *testing.T) {
	b := newSessionBed(t)
	sql := b.withPostgreSQL(t)
	const start = "pg_ctl -l log start"
	places := map[string][]string{"plain": {"run", "-c"}, "dev": {"run", "--session", "dev", "-c"}, "other": {"run", "--session", "other", "-c"}}
	seenAlive := func(from ...string) {
		t.Helper()
		holder := b.Read("data/postmaster.pid")
		for _, name := range from {
			in := func(script string) testbed.Result { return b.Deadbolt(append(places[name], script)...) }
			in("pg_ctl status").OK().Out("server is running")
			in("postgres -p " + freePort()).Fails().Err(`lock file "postmaster.pid" already exists`)
			in("kill $(head -1 data/postmaster.pid)").Fails().Err("not permitted").Err("deadbolt: .*outside")
		}
		if now := b.Read("data/postmaster.pid"); now != holder {
			t.Fatalf("the lock file was %q, and is %q", holder, now)
		}
	}
	host := b.Start(b.Command("sh", "-c", "exec postgres"))
	host.Stderr.Expect("ready to accept connections")
	b.Run("sh", "-c", sql+"'create table t as select 1 as n'").OK()
	seenAlive("plain", "dev")
	b.Run("sh", "-c", "pg_ctl stop").OK()

	b.in(start + " && " + sql + "'insert into t values (2)'").OK()
	seenAlive("plain", "other")
	b.in("pg_ctl stop").OK()

	cmd := b.Command("deadbolt", "run", "-c", start+" && "+sql+"'insert into t values (4)' && read _; pg_ctl stop")
	input, err := cmd.StdinPipe()
	testbed.Must(t, err)
	plain := b.Start(cmd)
	plain.Stdout.Expect("INSERT")
	seenAlive("dev")
	input.Close()
	plain.Wait().OK()

	// A holder that has really died is seen as dead.
	b.in(start + " && cp data/postmaster.pid stale").OK()
	b.Deadbolt("stop", "dev").OK()
	b.in("cp stale data/postmaster.pid && " + start + " && " + sql + "'select sum(n) from t'").OK().Out("^7$")
}

type outputInput struct {
	ID   int  `json:"id"`
	Wait int  `json:"wait,omitempty"`
	Stop bool `json:"stop,omitempty"`
}

// follow collects a background command's output until it matches, or has ended.
func (u *mcpUser) follow(in outputInput, pattern string) (r shellResult) {
	u.t.Helper()
	in.Wait = int(testbed.Timeout.Milliseconds())
	for text, deadline := "", time.Now().Add(testbed.Timeout); ; {
		response, err := u.CallTool(u.t.Context(), &sdk.CallToolParams{Name: "shell_output", Arguments: in})
		testbed.Must(u.t, err)
		structured, err := json.Marshal(response.StructuredContent)
		testbed.Must(u.t, err)
		r = shellResult{}
		testbed.Must(u.t, json.Unmarshal(structured, &r))
		text += response.Content[0].(*sdk.TextContent).Text
		if r.text = text; regexp.MustCompile(pattern).MatchString(text) {
			return r
		} else if !r.Running || time.Now().After(deadline) {
			u.t.Fatalf("want %q; got %+v", pattern, r)
		}
	}
}

func TestMCPOwnsASession(t *testing.T) {
	b, port := newSessionBed(t), freePort()
	u := connectMCP(b.Bed, newProtocol, nil, "mcp")
	u.expect(u.shell(daemon("server", port)+"mkfifo go; mkdir sub; cd sub"), true, "")
	u.expect(u.shell(dial(port)+"; pwd; cd .."), true, "inside\n.*/sub\n")

	id := u.expect(u.call(shellInput{Command: "echo one; read _ <go; echo two; touch ../outside", Background: true}), true, "in the background with id 1").ID
	if r := u.follow(outputInput{ID: id}, "one"); !r.Running {
		t.Errorf("%+v", r)
	}
	u.shell("echo >go")
	if r := u.follow(outputInput{ID: id}, "(?s)^two.*exit status 1"); r.Running || r.ExitCode != 1 || b.Exists("../outside") {
		t.Errorf("%+v", r)
	}
	id = u.call(shellInput{Command: "sleep 901 & echo ready; wait", Background: true}).ID
	u.follow(outputInput{ID: id}, "ready")
	u.follow(outputInput{ID: id, Stop: true}, "exit status 143")
	u.follow(outputInput{ID: 99}, "no background command has the id 99")
	if all := b.sessions(); len(all) != 1 || all[0].Agent != "mcp" || b.runs("sleep 901") || !b.runs("probe serve") {
		t.Errorf("%+v", all)
	}

	b.Deadbolt("stop").OK().Out(`Stopped mcp-\d+, with 2 processes`)
	u.expect(u.shell(dial(port)), false, "deadbolt stop has ended the 2 processes")
	u.expect(u.shell(daemon("server", port)), true, "")
	family := b.family()
	testbed.Must(t, u.server.Cmd.Process.Kill())
	b.awaitEnd(family)
	b.Deadbolt("ps").OK().Out("No session")
}

func TestMCPRunsViteAndPostgreSQL(t *testing.T) {
	b := newSessionBed(t)
	testbed.Needs(t, "DEADBOLT_TEST_VITE", "curl")
	sql, port := b.withPostgreSQL(t), freePort()
	b.Setenv("PATH", os.Getenv("DEADBOLT_TEST_VITE")+":"+b.Getenv("PATH"))
	b.Write("index.html", "<p>first</p>")
	u := connectMCP(b.Bed, newProtocol, nil, "mcp")
	u.expect(u.shell("pg_ctl -l log start"), true, "server started")
	u.expect(u.shell(sql+"'create table t as select 42 as n'"), true, "SELECT 1")
	u.expect(u.shell("pg_ctl -l log restart"), true, "server started")
	u.expect(u.shell(sql+"'select n from t'"), true, "42")
	for _, page := range []string{"second", "third"} {
		id := u.call(shellInput{Command: "echo $$ >vite.pid; NO_COLOR=1 exec vite --strictPort --port " + port, Background: true}).ID
		u.follow(outputInput{ID: id}, "localhost:"+port)
		u.expect(u.shell("echo '<p>"+page+"</p>' >index.html; curl -sS localhost:"+port), true, page)
		u.expect(u.shell("kill $(cat vite.pid)"), true, "")
		u.follow(outputInput{ID: id}, "exit status")
		u.expect(u.shell("curl -sS localhost:"+port), false, "")
	}
	u.expect(u.shell("pg_ctl stop"), true, "server stopped")
	if strings.Contains(b.Read("log"), "FATAL") {
		t.Error(b.Read("log"))
	}
}
