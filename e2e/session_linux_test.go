package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func TestSessionKeepsAServerForTheNextCommand(t *testing.T) {
	b, port := newSessionBed(t), freePort()
	b.Deadbolt("run", "-c", daemon("server", port)).OK().Err("stopped 2 background processes.*--session NAME")
	b.Deadbolt("run", "-c", dial(port)).Fails()

	b.in(daemon("server", port)).OK().Lacks("stopped")
	b.in(dial(port)).OK().Out("inside")
	b.Deadbolt("gate", "--session", "dev", "-c", dial(port)).OK().Out("inside")
	b.Run("env", "DEADBOLT_SESSION=dev", "deadbolt", "run", "-c", dial(port)).OK().Out("inside")
	b.Deadbolt("history").OK().Out(` dev .*probe dial`)

	pid := strings.TrimSpace(b.Read("server.pid"))
	b.Deadbolt("ps").OK().Out(`^dev: 2 processes`).Out(`^ +` + pid + ` +` + port + ` +probe serve tcp`)
	b.Deadbolt("gate", "-c", "deadbolt ps").OK().Out("probe serve")
	b.Deadbolt("gate", "-c", "deadbolt stop").Exits(126)
	if p := b.sessions()[0].Processes[0]; fmt.Sprint(p.PID, p.Ports) != pid+" ["+port+"]" || !p.Background || !strings.HasPrefix(p.StartedBy, "mkfifo") {
		t.Errorf("%+v", p)
	}
	if testbed.Engine() != "landlock" {
		b.in("echo shared >/dev/shm/note").OK()
		b.in("cat /dev/shm/note").OK().Out("shared")
		b.Deadbolt("run", "--session", "other", "-c", dial(port)+" || cat /dev/shm/note").Fails()
		b.Deadbolt("stop", "other").OK().Out("Stopped other, with 0 processes")
	}

	b.in("grep -a serve /proc/" + pid + "/cmdline && kill " + pid).OK()
	b.Await("the server to end", func() bool { return !b.runs("probe serve") })
	b.in(dial(port)).Fails()
	b.in(daemon("server", port) + dial(port)).OK().Out("inside")

	running := b.Start(b.command("echo ready; exec sleep 901"))
	running.Stdout.Expect("ready")
	family := b.family()
	b.Deadbolt("stop", "dev").OK().Out("Stopped dev, with 4 processes")
	running.Wait().Dies(syscall.SIGTERM).Err("the session has been stopped")
	b.awaitEnd(family)
	b.Deadbolt("ps").OK().Out("No session is running")
	b.Deadbolt("stop", "dev").OK().Out("No session named dev")
	b.in(dial(port)).Fails().Lacks("died")
}

func TestSessionGivesEachCommandItsOwn(t *testing.T) {
	b := newSessionBed(t)
	b.Write("sub/file", "")
	b.Run("sh", "-c", "umask 077; FIRST=1 deadbolt run --session dev true").OK()
	b.Run("sh", "-c", `umask 027; ulimit -Sf 4000; echo typed | SECOND=2 deadbolt run --session dev sh -c 'cat; umask; ulimit -f; echo "[$FIRST$SECOND]" >&2; exit 7'`).
		Exits(7).Out(`\Atyped\n0027\n4000\n\z`).Err(`\A\[2\]\n\z`)
	b.Run("sh", "-c", "cd sub; deadbolt gate --project .. --session dev -c ls").OK().Out("^file$")
	b.Run("bash", "-c", "deadbolt run --session dev cat <(echo substituted)").OK().Out("substituted")
	slack := b.Run("cat", "/proc/self/timerslack_ns").OK().Stdout
	b.in("exec cat /proc/self/timerslack_ns").OK().Out(`\A` + slack)
	b.Deadbolt("run", "cat", "/proc/self/timerslack_ns").OK().Out(`\A` + slack)
	for _, session := range []string{"", "slow"} {
		b.Run("sh", "-c", "echo 500000 >/proc/self/timerslack_ns; DEADBOLT_SESSION="+session+" deadbolt run cat /proc/self/timerslack_ns").OK().Out(`\A500000$`)
	}
	b.in("kill -TERM $$").Dies(syscall.SIGTERM)
	b.in("kill -KILL 0").Dies(syscall.SIGKILL)
	b.Deadbolt("run", "--session", "dev", "no-such-program").Exits(127).Err("command not found")
	b.Run("sh", "-c", "deadbolt run --session dev yes | head -1").OK().Out(`\Ay\n\z`)
	b.in("head -c 3000000 /dev/zero | tr '\\0' x; echo end").OK().Out(`xend\n\z`)

	b.Write("~/.ssh/id_ed25519", "dummy")
	b.in("touch ../outside || cat ~/.ssh/id_ed25519", "--report", b.Work+"/report").Fails().Lacks("dummy")
	if b.Exists("../outside") || testbed.Guard() && !strings.Contains(b.Read("../report"), "outside") {
		t.Errorf("written, or not in the report %q", b.Read("../report"))
	}
	// A flag belongs to its command.
	b.Write("../granted/keep", "")
	b.in("touch ../granted/a; sleep 900 &", "--allow-write", "../granted").OK()
	b.in("touch ../granted/b").Fails()
	if !b.Exists("../granted/a") || b.Exists("../granted/b") || !b.runs("sleep 900") {
		t.Error("the flag reached another command, or its absence ended a process")
	}
}

func TestSessionReturnsAlthoughADaemonHoldsTheOutput(t *testing.T) {
	b := newSessionBed(t)
	testbed.Must(t, syscall.Mkfifo(b.Path("go"), 0o600))
	chatty := "echo early; (read _ <go; head -c 200000 /dev/zero && echo late && echo >survived) &"
	b.in(chatty).OK().Out(`\Aearly\n\z`)
	b.in("echo >go").OK().Lacks("late")
	b.Await("the daemon to write", func() bool { return b.Exists("survived") })

	b.Run("sh", "-c", `deadbolt run --session dev -c "$0" >../log`, chatty).OK()
	b.in("echo >go").OK()
	b.Await("a file to get the rest", func() bool { return strings.HasSuffix(b.Read("../log"), "late\n") })
}

func TestSessionCancelsOneCommandOnly(t *testing.T) {
	b, port := newSessionBed(t), freePort()
	b.in(daemon("server", port)).OK()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGKILL} {
		p := b.Start(b.command(`(trap '' TERM INT; setsid env -i sleep 901 &); sleep 902 & echo ready; exec sleep 903`))
		p.Stdout.Expect("ready")
		b.Await("the daemon", func() bool { return b.runs("sleep 901") })
		p.Signal(sig)
		p.Wait().Dies(sig)
		b.Await("its processes to end", func() bool { return !b.runs("sleep 901") && !b.runs("sleep 902") && !b.runs("sleep 903") })
		b.in(dial(port)).OK().Out("inside")
	}
	if testbed.Guard() { // it takes a seccomp listener
		b.in("kill -KILL $PPID; kill -STOP $PPID; kill -TERM $PPID; true").OK()
		b.in(dial(port)).OK().Out("inside")
	}
}

func TestSessionPassesOnABackgroundDenial(t *testing.T) {
	b := newSessionBed(t)
	api := b.Host("api")
	for _, name := range []string{"go", "done"} {
		testbed.Must(t, syscall.Mkfifo(b.Path(name), 0o600))
	}
	b.in("while read _ <go; do probe get http://" + api.Name + " >got 2>&1; echo >done; done &").OK().Lacks("blocked")
	const step = "echo >go; read _ <done; cat got"
	if r := b.in(step).OK().Err("deadbolt allow host " + api.Name); testbed.Guard() { // otherwise init may not see who connects
		r.Err("from what .while read.* left running")
	}
	b.in("true").OK().Lacks("blocked")

	b.Deadbolt("allow", "host", api.Name).OK()
	b.in(step).OK().Out("hello from api")
	b.Deadbolt("revoke", "host", api.Name).OK()
	b.in(step).OK().Lacks("hello from api")
}

func TestSessionCutsAConnectionToARevokedHost(t *testing.T) {
	b := newSessionBed(t)
	testbed.Needs(t, "testnet")
	api := b.Host("api")
	b.Deadbolt("allow", "host", api.Name).OK()
	cmd := b.command("probe tunnel connect " + api.Name + ":80")
	input, err := cmd.StdinPipe()
	testbed.Must(t, err)
	defer input.Close()
	p := b.Start(cmd)
	for range 2 {
		fmt.Fprintf(input, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", api.Name)
		p.Stdout.Expect("hello from api")
	}
	b.Deadbolt("revoke", "host", api.Name).OK()
	b.Await("the connection to be cut", func() bool { return !b.runs("probe tunnel") })
}

func TestSessionKeepsRulesCurrent(t *testing.T) {
	b, first, second := newSessionBed(t), freePort(), freePort()
	needsOneLoopback(t)
	b.Write("../notes/keep", "")
	b.in(daemon("first", first) + "touch ../notes/a").Fails()
	b.Deadbolt("allow", "write", "../notes").OK()
	b.in("touch ../notes/a && " + daemon("second", second) + dial(first)).OK().Out("inside").Lacks("stopped")
	b.in("kill -0 $(cat first.pid) && kill -CONT $(cat first.pid)").OK().Lacks("deadbolt")
	b.in(": lsof").OK().Err(`probe \(\d+, port ` + first + `\).* started under other rules`)

	b.Deadbolt("revoke", "write", "../notes").OK()
	b.in(dial(first) + " && ! " + dial(second) + " && ! touch ../notes/b").OK().
		Err(`notes is no longer writable, so the session stopped .*probe \(` + strings.TrimSpace(b.Read("second.pid")))

	// No command is needed for a tighter rule to take hold.
	b.Write("secret", "dummy")
	b.Write("~/.config/deadbolt/settings.json", `{"sandbox":{"filesystem":{"denyRead":["/`+b.Path("secret")+`"]}}}`)
	b.Await("the first server to end", func() bool { return !b.runs("probe serve") })
	b.in("cat secret").Lacks("dummy").Err("secret is now hidden, so the session stopped")

	b.Write("~/.config/deadbolt/settings.json", `{"sandbox":`)
	b.in("touch ran").Exits(125).Err("settings.json")
}

func TestSessionTightensAlthoughAFileCannotBeRead(t *testing.T) {
	b := newSessionBed(t)
	b.Write("../notes/keep", "")
	b.Write("secret", "dummy")
	b.Write("../other/keep", "")
	named := b.Write("../named.json", `{"sandbox":{"filesystem":{"allowWrite":["/`+b.Path("../other")+`"]}}}`)
	b.in("sleep 902 &", "--settings", named).OK()
	testbed.Must(t, os.Remove(named))
	b.in("true").OK().Lacks("sleep 902")
	if !b.runs("sleep 902") {
		t.Fatal("the loss of the file ended the process")
	}
	b.Write("~/.config/deadbolt/settings.json", `{"sandbox":{"filesystem":{"denyRead":["/`+b.Path("secret")+`"]}}}`)
	b.Await("the first to end", func() bool { return !b.runs("sleep 902") })

	b.Deadbolt("allow", "write", "../notes").OK()
	b.in("sleep 903 &", "--settings", b.Write("../named.json", "{}")).OK()
	b.Write("../named.json", "{")
	b.Deadbolt("revoke", "write", "../notes").OK()
	b.Await("the second to end", func() bool { return !b.runs("sleep 903") })
}

func TestSessionTellsARunningCommandOnceWhyItEnds(t *testing.T) {
	b := newSessionBed(t)
	b.Write("../notes/keep", "")
	b.Deadbolt("allow", "write", "../notes").OK()
	running := b.Start(b.command("echo ready; exec sleep 900"))
	running.Stdout.Expect("ready")
	b.Deadbolt("revoke", "write", "../notes").OK()
	if r := running.Wait().Dies(syscall.SIGTERM); strings.Count(r.Stderr, "no longer writable") != 1 {
		t.Error(r)
	}
}

func TestSessionOutlastsChangesInTheHomeFolder(t *testing.T) {
	b, port := newSessionBed(t), freePort()
	b.Write("~/.bash_history", "dummy")
	b.in(daemon("server", port)).OK()
	b.Write("~/unrelated", "")
	testbed.Must(t, os.Rename(b.Write("~/new", "dummy"), b.Home+"/.bash_history"))
	if testbed.Landlock() > 0 || testbed.Engine() == "namespaces" {
		b.in("cat ~/.bash_hist*; " + dial(port)).OK().Out("inside").Lacks("dummy|stopped")
	}
	b.Write("../notes/keep", "")
	if r := b.in("touch ../notes/a", "--allow-write", "../notes").OK(); testbed.Engine() != "namespaces" && testbed.Landlock() > 0 {
		r.Err("started under other rules.*deadbolt stop")
	}
}

func TestSessionCoversWhatTheHostMakesLater(t *testing.T) {
	b := newSessionBed(t)
	needsOneLoopback(t)
	for _, name := range []string{"go", "done"} {
		testbed.Must(t, syscall.Mkfifo(b.Path(name), 0o600))
	}
	b.in("while read _ <go; do cat ~/.aws/credentials ~/plain >got 2>&1; echo >done; done &").OK()
	b.Write("~/.aws/credentials", "dummy")
	b.Write("~/plain", "readable")
	b.in("echo >go; read _ <done; cat got ~/.aws/credentials ~/plain").Out("readable").Lacks("dummy|stopped")
}

func TestSessionIsJoinedOnlyFromOutside(t *testing.T) {
	b := newSessionBed(t)
	b.in("sleep 900 &").OK()
	state := b.Home + "/.local/state/deadbolt"
	b.Deadbolt("run", "deadbolt", "run", "--session", "dev", "touch", "joined").Exits(125).Err("out of reach inside a sandbox")
	b.in("deadbolt stop dev").Exits(125).Err("out of reach inside a sandbox")

	// Another program's sandbox may hide nothing.
	b.Write("../srt.json", `{"network":{"allowedDomains":[],"deniedDomains":[],"allowAllUnixSockets":true},`+
		`"filesystem":{"denyRead":[],"allowRead":["`+state+`"],"allowWrite":["."],"denyWrite":[]}}`)
	b.Deadbolt("srt", "-s", "../srt.json", "env", "-u", "DEADBOLT_SANDBOX", "deadbolt", "run", "--session", "dev", "touch", "joined").
		Exits(125).Err("the session dev")
	keys, _ := filepath.Glob(state + "/sessions/*/dev.key")
	key := b.Read(keys[0])
	b.Write(keys[0], strings.Repeat("x", len(key)))
	b.in("touch joined").Exits(125).Err("cannot read its key")
	b.Write(keys[0], key)
	if b.Exists("joined") {
		t.Error("a command ran")
	}

	other := b.Write("../other/deadbolt", b.Read(b.Command("deadbolt").Path)+"another build")
	testbed.Must(t, os.Chmod(other, 0o755))
	b.Await("the copy to be closed in every child", func() bool { return b.Command(other, "--version").Run() == nil })
	b.Run(other, "run", "--session", "dev", "true").Exits(125).Err("another version of deadbolt\n.*deadbolt stop dev")
	b.Run(other, "ps").OK().Out("sleep 900")
	b.Run(other, "stop", "dev").OK().Out("with 1 process")
	b.Run(other, "run", "--session", "dev", "touch", "joined").OK()
}

func TestSessionRefusesBadInput(t *testing.T) {
	b := newSessionBed(t)
	for _, name := range []string{"../x", "-x", "a b", ".", strings.Repeat("n", 33), "\x1b[2J"} {
		b.Deadbolt("run", "--session="+name, "true").Exits(125).Err("cannot name a session").Lacks("\x1b")
	}
	b.Run("sh", "-c", "echo {} | deadbolt run --session dev --settings /dev/stdin true").Exits(125).Err("give a regular file")
	b.Run("env", "DEADBOLT_SESSION_IDLE=soon", "deadbolt", "run", "--session", "dev", "true").Exits(125).Err("DEADBOLT_SESSION_IDLE")
	b.Deadbolt("ps").OK().Out("No session")
}

func TestSessionThatDiesLeavesNothingAndSaysSo(t *testing.T) {
	for name, victim := range map[string]int{"owner": 0, "init": 1} {
		t.Run(name, func(t *testing.T) {
			b := newSessionBed(t)
			if name == "init" && testbed.Engine() == "landlock" {
				t.Skip("without a PID namespace, processes outlive a killed init")
			}
			b.in("setsid sleep 900 &").OK()
			running := b.Start(b.command("echo ready; sleep 901"))
			running.Stdout.Expect("ready")
			family := b.family()
			testbed.Must(t, syscall.Kill(family[victim], syscall.SIGKILL))
			told := running.Wait().Exits(125).Err("died|killed|SIGKILL").Stderr
			b.awaitEnd(family[victim:])
			told += b.in("touch ../outside").Fails().Stderr
			if !strings.Contains(told, "what `setsid sleep 900 &` had left running; this is a new one") || b.Exists("../outside") {
				t.Errorf("was told %q", told)
			}
			b.in("true").OK().Lacks("new one")
		})
	}
}

func TestSessionEndsWhenIdle(t *testing.T) {
	b := newSessionBed(t)
	b.Setenv("DEADBOLT_SESSION_IDLE", "1s")
	testbed.Must(t, syscall.Mkfifo(b.Path("go"), 0o600))
	b.in("cat go &").OK()
	family := b.family()
	b.Deadbolt("run", "--session", "brief", "true").OK()
	b.Await("the idle session to end", func() bool { return len(b.sessions()) == 1 })
	if !b.runs("cat go") {
		t.Error("a session with a process has ended")
	}
	b.Write("go", "")
	b.awaitEnd(family)
}

func TestSessionIsStartedOnceAndHoldsNothingOfItsFirstCommand(t *testing.T) {
	b := newSessionBed(t)
	var commands sync.WaitGroup
	for range 6 {
		cmd := b.command("sleep 900 &")
		r, w, err := os.Pipe()
		testbed.Must(t, err)
		cmd.ExtraFiles = []*os.File{nil, nil, nil, nil, w}
		p := b.Start(cmd)
		w.Close()
		commands.Go(func() {
			defer r.Close()
			if _, err := io.ReadAll(r); err != nil || p.Wait().Code != 0 {
				t.Errorf("%v, %s", err, p.Wait())
			}
		})
	}
	commands.Wait()
	if all := b.sessions(); len(all) != 1 || len(all[0].Processes) != 6 {
		t.Errorf("%+v", all)
	}
}

func TestResourcesStopOnlyTheCommandThatExceedsThem(t *testing.T) {
	b, port := newSessionBed(t), freePort()
	b.Write("~/.config/deadbolt/settings.json", `{"sandbox":{"resources":{"memory":"64M","processes":20}}}`)
	b.Deadbolt("status").OK().Out("^Resources each command may use 64M of memory and 20 processes, ")
	b.in(daemon("server", port)).OK()
	const many = "for i in $(seq 40); do sleep 901 & done; "
	for _, run := range []func(string, ...string) testbed.Result{b.in, func(script string, flags ...string) testbed.Result {
		return b.Deadbolt(append(append([]string{"run"}, flags...), "-c", script)...)
	}} {
		run("probe fill 200 sleep 902").Dies(syscall.SIGKILL).Err("more than 64M of memory.*sandbox.resources.memory or --memory")
		run("probe fill 200 sleep 0.3", "--memory", "1G").OK()
		run(many + "wait").Dies(syscall.SIGKILL).Err("more than 20 processes.*sandbox.resources.processes or --processes")
		run(many+"sleep 0.3; kill $(jobs -p); wait", "--processes", "100").OK()
	}
	// Seven levels of a fork loop, which is bounded even if the limit fails.
	b.in(`f() { [ $1 = 0 ] && exec sleep 903; f $(($1-1)) & f $(($1-1)) & wait; }; f 7`).Dies(syscall.SIGKILL)
	b.in(dial(port)).OK().Out("inside")
	if b.runs("sleep 901") || b.runs("sleep 902") || b.runs("sleep 903") {
		t.Errorf("left: %+v", b.sessions())
	}
	b.Write("~/.config/deadbolt/settings.json", `{"sandbox":{"resources":{"memory":"32M"}}}`)
	b.in(dial(port)).Fails().Err("sandbox.resources has been lowered")
	for _, size := range []string{"2", "lots", "-1G", "NaNG", "1K"} {
		b.in("true", "--memory", size).Exits(125).Err("--memory.*no amount of memory")
	}
}
