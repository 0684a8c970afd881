//go:build darwin || linux

package macos

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// sessionBed makes the beds of one session's commands.
type sessionBed struct {
	*bed
	edit   func(*policy.Policy) // the present settings
	lastID uint64
}

func newSessionBed(t *testing.T) *sessionBed {
	t.Helper()
	s := &sessionBed{bed: newBed(t, ""), edit: func(*policy.Policy) {}}
	s.session = &Session{sys: s.sys}
	t.Cleanup(s.session.Close)
	return s
}

func (s *sessionBed) command(script string) *bed {
	b := bedIn(s.sys, s.spec.Dir, script)
	s.lastID++
	b.session, b.spec.ID, b.spec.Text, b.spec.Loaded = s.session, s.lastID, fmt.Sprint("command ", s.lastID), time.Now()
	s.edit(b.spec.Policy)
	return b
}

// leave runs a script that prints the number of a process and leaves that running.
func (s *sessionBed) leave(t *testing.T, script string) (engine.Process, int) {
	t.Helper()
	b := s.command(script)
	p := b.start(t)
	pid := readPID(t, b.out)
	if wait(t, p); isClosed(p.Gone()) {
		t.Fatal("nothing was left")
	}
	return p, pid
}

func (b *bed) expectAlive(t *testing.T, pid int, want bool) {
	t.Helper()
	if _, alive := b.find(t, pid); alive != want {
		t.Errorf("process %d is alive: %v", pid, alive)
	}
}

func (b *bed) expectNotice(t *testing.T, want string) {
	t.Helper()
	if got := b.notices.take(); !strings.Contains(got, want) {
		t.Errorf("was told %q, and not %q", got, want)
	}
}

func TestLaterCommandStopsAnEarlierOnesServer(t *testing.T) {
	s := newSessionBed(t)
	s.edit = func(p *policy.Policy) { p.Network.LocalBinding.Value = true }
	first := s.command(role("server") + " &")
	p := first.start(t)
	port := readPID(t, first.out)
	wait(t, p)
	all := s.session.Processes()
	if len(all) != 1 || all[0].Command != 1 || all[0].Args[1] != "server" || !slices.Equal(all[0].Ports, []uint16{uint16(port)}) {
		t.Fatalf("running: %+v", all)
	}
	second := s.command(fmt.Sprint("kill ", all[0].PID, " && exit 7"))
	stopper := second.start(t)
	if exit := wait(t, stopper); exit.Code != 7 || !isClosed(stopper.Gone()) {
		t.Errorf("got %+v, and something may be left", exit)
	}
	<-p.Gone()
	if n := len(s.session.live()); n != 1 || len(s.session.Processes()) != 0 {
		t.Errorf("%d sandboxes, with %+v", n, s.session.Processes())
	}
}

func TestEachCommandIsItsOwn(t *testing.T) {
	s := newSessionBed(t)
	var all sync.WaitGroup
	for n := range 8 {
		b := s.command(`echo $N $(umask) $(ulimit -n) $(pwd -P); for n in 0 3 4 5 6 7 8 9; do (true >&$n) 2>/dev/null && echo open $n; done; exit $N`)
		b.spec.Env = append(b.spec.Env, fmt.Sprint("N=", n))
		b.spec.Attributes = &posix.Attributes{Umask: n, Limits: []posix.Limit{{Resource: syscall.RLIMIT_NOFILE, Soft: uint64(100 + n), Hard: 200}}}
		all.Go(func() {
			if out, exit := b.run(t); out != fmt.Sprintln(n, fmt.Sprint("000", n), 100+n, b.spec.Dir) || exit.Code != n {
				t.Errorf("command %d: %q, %+v", n, out, exit)
			}
		})
	}
	all.Wait()

	b := s.command("")
	b.spec.Args = []string{"no-such-program"}
	if failed, ok := errors.AsType[*engine.ExecError](errorOf(b.exec())); !ok || !failed.NotFound {
		t.Errorf("a missing program gives %v", failed)
	}
	if g := s.session.live(); len(g) != 1 || len(g[0].running()) != 0 {
		t.Errorf("sandboxes: %v", g)
	}
}

func errorOf(_ engine.Process, err error) error { return err }

func TestCancellingEndsOnlyWhatTheCommandStarted(t *testing.T) {
	s := newSessionBed(t)
	// With no variable left, only the time says whose this one is.
	_, bystander := s.leave(t, "{ (env -i "+role("daemon")+" &) | head -1; }")
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT} {
		b := s.command("read _; " + daemon(t) + "; exec sleep 120")
		r, w, err := os.Pipe()
		must(t, err)
		out, sink, err := os.Pipe()
		must(t, err)
		b.spec.Files = []*os.File{r, sink, sink}
		p := b.start(t)
		newer := s.command("echo $$; exec sleep 120")
		newer.start(t)
		other := readPID(t, newer.out)
		w.Close()
		own := readPID(t, bufio.NewReader(out))

		must(t, p.Signal(sig))
		if exit := wait(t, p); exit.Signal != sig || !isClosed(p.Gone()) {
			t.Errorf("after %v: %+v", sig, exit)
		}
		s.expectAlive(t, own, false)
		s.expectAlive(t, other, true)
		must(t, errors.Join(r.Close(), out.Close(), sink.Close()))
	}
	s.expectAlive(t, bystander, true)
	s.session.Close()
	s.expectAlive(t, bystander, false)
	if _, err := s.command("true").exec(); err == nil {
		t.Error("a closed session runs commands")
	}
}

func TestConnectionGoesToTheProxyOfItsCommand(t *testing.T) {
	s := newSessionBed(t)
	earlier := s.command("(until [ -e go ]; do sleep 0.05; done; " + role("client") + ") &")
	wait(t, earlier.start(t))
	later := s.command(role("client") + "; touch go; exec sleep 120")
	later.start(t)
	expectLine(t, later.out, "proxy of 2 password false")
	expectLine(t, earlier.out, "proxy of 1 password false")
}

func TestNoProcessKeepsAnOlderRight(t *testing.T) {
	s := newSessionBed(t)
	grant := policy.PathRule{Base: s.spec.Dir + "-more", Source: policy.Source{Scope: policy.ScopeUser}}
	for want, loosen := range map[string]func(*policy.Policy){
		"-more is no longer writable": func(p *policy.Policy) { p.Files.AllowWrite = append(p.Files.AllowWrite, grant) },
		"localhost:5432 is no longer": func(p *policy.Policy) { p.Network.Allow = []policy.HostRule{{Pattern: policy.Localhost, Port: 5432}} },
		"repositories may no longer":  func(p *policy.Policy) { p.MacOS.NewRepositories.Value = true },
	} {
		strict := s.edit
		_, before := s.leave(t, daemon(t))
		s.edit = loosen
		p, granted := s.leave(t, daemon(t))
		s.expectAlive(t, before, true)

		s.edit = strict
		flagged := s.command("")
		flagged.spec.Origin = "other flags"
		must(t, s.session.Update(flagged.spec))
		s.expectAlive(t, granted, true)

		update := s.command("")
		must(t, s.session.Update(update.spec))
		update.expectNotice(t, want)
		s.expectAlive(t, granted, false)
		s.expectAlive(t, before, true)
		<-p.Gone()
	}
}

func TestLostKeeperIsReplaced(t *testing.T) {
	s := newSessionBed(t)
	_, pid := s.leave(t, daemon(t))
	g := s.session.live()[0]
	if _, exit := s.command(fmt.Sprint("kill -TERM $PPID ", g.keeper.pid)).run(t); exit.Code != 0 || exit.Signal != 0 {
		t.Errorf("SIGTERM for the leader and the keeper gives %+v", exit)
	}
	if _, exit := s.command("kill -KILL $PPID; exec sleep 120").run(t); exit.Signal != syscall.SIGKILL {
		t.Errorf("without its leader: %+v", exit)
	}
	s.expectAlive(t, pid, true)

	running := s.command("exec sleep 120")
	p := running.start(t)
	must(t, syscall.Kill(g.keeper.pid, syscall.SIGKILL))
	wait(t, p)
	running.expectNotice(t, "the session's keeper was killed")
	<-g.over
	s.expectAlive(t, pid, false)
	next := s.command("echo ran")
	if out, _ := next.run(t); out != "ran\n" {
		t.Errorf("got %q", out)
	}
	next.expectNotice(t, "the session was lost (its keeper was killed), and with it what `command 1` had left")
}

func TestCommandInASessionHasItsOwnTerminal(t *testing.T) {
	s := newSessionBed(t)
	b := s.command(`stty size; read line </dev/tty; echo "got $line"; sleep 120 & echo $!`)
	var master *os.File
	b.spec.Files, b.spec.Terminal = []*os.File{}, &engine.Terminal{Descriptors: []int{0, 1, 2}, Rows: 30, Columns: 100, Cooked: true}
	b.spec.OnTerminal = func(f *os.File) { master = f }
	p := b.start(t)
	defer master.Close()
	screen := bufio.NewReader(master)
	expectLine(t, screen, "30 100")
	check(io.WriteString(master, "\x1a"))
	if sig := <-p.Stops(); sig != syscall.SIGTSTP {
		t.Errorf("stopped by %v", sig)
	}
	must(t, p.Continue(false))
	check(io.WriteString(master, "hello\n"))
	expectLine(t, screen, "got hello")
	background := readPID(t, screen)
	wait(t, p)
	s.command("true").run(t)
	s.expectAlive(t, background, true)
}

func TestRunawayCommandIsStoppedAlone(t *testing.T) {
	s := newSessionBed(t)
	_, bystander := s.leave(t, daemon(t))
	for _, c := range []struct {
		limit        engine.Resources
		script, want string
	}{
		{engine.Resources{Memory: 64 << 20}, role("hog"), "more than 64M of memory"},
		{engine.Resources{Processes: 4}, "for n in 1 2 3 4; do sleep 120 & done; wait", "more than 4 processes"},
	} {
		for _, b := range []*bed{s.command(c.script), bedIn(testSystem(t), s.spec.Dir, c.script)} {
			b.spec.Resources = c.limit
			if _, exit := b.run(t); exit.Signal != syscall.SIGKILL {
				t.Errorf("%s: %+v", c.script, exit)
			}
			b.expectNotice(t, c.want)
		}
		within := s.command("sleep 0.3")
		within.spec.Resources = c.limit
		if _, exit := within.run(t); exit.Code != 0 || exit.Signal != 0 {
			t.Errorf("within %+v: %+v", c.limit, exit)
		}
	}
	s.expectAlive(t, bystander, true)
}
