package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// container is a bed on a host where nobody may make namespaces.
type container struct{ *testbed.Bed }

func newContainer(t *testing.T) container {
	t.Helper()
	t.Parallel()
	if !testbed.Guard() {
		t.Skip("the landlock engine needs the guard")
	}
	return container{testbed.New(t)}
}

func (c container) args(args ...string) []string {
	return append([]string{"namespaces", "deadbolt", "run", "--engine", "landlock"}, args...)
}

func (c container) run(args ...string) testbed.Result { return c.Run("without", c.args(args...)...) }

func TestLandlockEngineOnlyOnRequest(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	deadbolt := func(args ...string) testbed.Result {
		return b.Run("without", append([]string{"namespaces", "deadbolt"}, args...)...)
	}
	const weaker = `{"sandbox": {"enableWeakerNestedSandbox": true}}`
	b.Write(".claude/settings.json", weaker) // not trusted
	refused := deadbolt("run", "touch", "ran").Exits(125)
	deadbolt("run", "--engine", "landlock", "--settings", `{"sandbox": {"filesystem": {"guard": false}}}`, "touch", "ran").
		Exits(125).Err("the guard cannot run")
	if b.Exists("ran") {
		t.Fatal("the command ran")
	}
	if !testbed.Guard() {
		refused.Lacks("--engine landlock")
		deadbolt("run", "--engine", "landlock", "true").Exits(125).Err("the guard cannot run")
		return
	}
	refused.Err("--engine landlock")
	deadbolt("doctor").Exits(125).Out("^  landlock +works").Out("--engine landlock")
	deadbolt("run", "--settings", weaker, "touch", "ran").OK().Err("has chosen the landlock engine")
	b.Deadbolt("run", "--settings", weaker, "true").OK().Lacks("chosen")
	d := diagnosisOf(t, deadbolt("doctor", "--json", "--engine", "landlock").OK())
	if d.Engine != "landlock" || len(d.Weaker) == 0 || !d.OK {
		t.Errorf("diagnosis: %+v", d)
	}
}

func TestLandlockEngineFiles(t *testing.T) {
	c := newContainer(t)
	testbed.Needs(t, "git")
	c.Write("~/.ssh/id_ed25519", "secret")
	c.Write("~/.ssh/known_hosts", "public")
	notes := c.Write("~/notes", "old")
	c.run("-c", `git init -q && echo a > a && chmod +x a && touch -d 2001-01-01 a && git add -A && git commit -qm a &&
		echo t > "$TMPDIR/t" && chmod 600 "$TMPDIR/t" && echo > /dev/null && probe new-pty && cat ~/.ssh/known_hosts`).OK().Out("public")

	before := c.Tree(c.Home + "/.ssh")
	const change = "chmod 751 ~/notes; touch -c -d 2001-01-01 ~/notes; echo new > ~/notes"
	c.run("-c", "cat ~/.ssh/id_ed25519; chmod 777 ~/.ssh/*; echo > .mcp.json; echo > .git/hooks/pre-commit; "+change).
		Fails().Lacks("secret").Err("blocked write to .*notes")
	info, err := os.Stat(notes)
	testbed.Must(t, err)
	if info.Mode().Perm() == 0o751 || info.ModTime().Year() == 2001 || c.Read(notes) != "old" ||
		c.Exists(".mcp.json") || c.Exists(".git/hooks/pre-commit") || c.Tree(c.Home+"/.ssh") != before {
		t.Errorf("something changed: notes has %v, %v", info.Mode(), info.ModTime())
	}
	c.run("--allow-write", notes, "-c", change).OK()
	if info, _ := os.Stat(notes); info.Mode().Perm() != 0o751 || c.Read(notes) != "new\n" {
		t.Errorf("when allowed, notes has %v", info.Mode())
	}

	// What takes a mount is refused, not left open.
	c.Write(".env", "secret")
	c.run("--deny-read", ".env", "cat", ".env").Exits(125).Err("cannot make .*env hidden").Lacks("secret")
	c.run("--allow-write", c.Home, "true").Exits(125).Err("cannot make .* hidden")
}

func TestLandlockEngineNetwork(t *testing.T) {
	c := newContainer(t)
	testbed.Needs(t, "testnet")
	api, other := c.Host("api"), c.Host("other")
	c.run("--allow-host", api.Name, "probe", "get", "https://"+api.Name).OK().Out("hello from api")
	c.run("probe", "get", "https://"+other.Name).Fails().Err("deadbolt allow host " + other.Name)

	direct := other.Addr.String() + ":80"
	c.run("probe", "dial", "tcp", direct).Fails().Err("only through the proxy")
	c.run("probe", "side-doors", direct).OK().Lacks("mptcp|fastopen|udp|wide-listener|race")
	if other.Connections() != 0 {
		t.Error("the other host was reached")
	}
	c.Run("probe", "side-doors", direct).OK().Out("udp").Out("wide-listener")

	// Its own listeners work, on loopback only.
	c.run("probe", "self-dial", "tcp", ":0").OK().Out(`^127\.0\.0\.1:`)
	c.run("probe", "self-dial", "unix", "own.sock").OK()
	c.run("probe", "self-dial", "unix", "@own-"+c.Domain).OK()
	c.run("probe", "reuse-port").OK()
	c.run("probe", "full-queue").OK()
}

func TestLandlockEngineHostServices(t *testing.T) {
	c := newContainer(t)
	for _, service := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", c.Path("host.sock")}, {"unix", fmt.Sprint("@host-", c.Domain, os.Getuid())}} {
		l, err := net.Listen(service[0], service[1])
		testbed.Must(t, err)
		defer l.Close()
		go func() {
			for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
				_, _ = io.WriteString(conn, "reached")
				conn.Close()
			}
		}()
		address := l.Addr().String()
		c.run("probe", "dial", service[0], address).Fails().Lacks("reached").Err("deadbolt allow (host|socket)")
		grant := fmt.Sprintf(`"allowUnixSockets": [%q]`, address)
		if port, ok := strings.CutPrefix(address, "127.0.0.1:"); ok {
			grant = `"allowLocalPorts": [` + port + `]`
		}
		c.run("--settings", `{"sandbox": {"network": {`+grant+`}}}`, "probe", "dial", service[0], address).Out("reached")
	}
}

func TestLandlockEngineProcesses(t *testing.T) {
	c := newContainer(t)
	testbed.Needs(t, "prlimit", "renice")
	cmd := c.Command("probe", "signals")
	cmd.Env = append(cmd.Env, "BYSTANDER=secret")
	stdin, err := cmd.StdinPipe()
	testbed.Must(t, err)
	bystander := c.Start(cmd)
	bystander.Stdout.Expect("ready")
	c.Setenv("PID", fmt.Sprint(cmd.Process.Pid))

	for _, reach := range []string{"kill -TERM $PID", "kill -KILL $PPID", "prlimit -p $PID --nofile=9", "renice -n 3 -p $PID", "cat /proc/$PID/environ"} {
		c.run("-c", reach).Fails().Lacks("secret")
	}
	c.run("-c", `sleep 600 & PID=$!; prlimit -p $PID --nofile=9 && renice -n 3 -p $PID && kill -TERM $PID; wait $PID`).Exits(143)
	c.run("-c", "kill -TERM 0").Dies(unix.SIGTERM)
	stdin.Close()
	bystander.Wait().OK().Lacks("SIGTERM")
}

func TestLandlockEngineLeavesNoProcess(t *testing.T) {
	c := newContainer(t)
	for _, group := range []bool{false, true} {
		cmd := c.Command("without", c.args("-c", "(setsid sleep 600 &); echo ready; sleep 600")...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		p := c.Start(cmd)
		p.Stdout.Expect("ready")
		inside, target := p.Descendants(), cmd.Process.Pid
		if group {
			target = -target
		}
		testbed.Must(t, unix.Kill(target, unix.SIGKILL))
		c.Await("the sandbox to end", func() bool { return len(c.Alive(inside)) == 0 })
		p.Wait().Dies(unix.SIGKILL)
	}
	c.run("-c", "(setsid sleep 600 &)").OK().Err("stopped 1 background process")
}

func TestLandlockEngineAsks(t *testing.T) {
	c := newContainer(t)
	testbed.Needs(t, "testnet")
	api := c.Host("api")
	terminal := c.Terminal(c.Command("without", c.args("-c", "cat /dev/tty > swallowed & probe get http://"+api.Name)...))
	terminal.Expect("anything else refuses: ")
	terminal.Type("y\n")
	terminal.Wait().OK().Out("hello from api")
	if got := c.Read("swallowed"); got != "" {
		t.Errorf("the command read %q", got)
	}
}
