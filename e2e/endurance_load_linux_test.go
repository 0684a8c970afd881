package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// hostGit is one round of a person's work beside the agent's. With the guard
// ($2), protected names come and go. Without it, placeholders hold those names,
// and git clean and git stash -u fail on one that goes while they look.
const hostGit = `echo $1 > tracked; git add -A; git commit -qm $1; git checkout -qb side
if $2; then mkdir .idea; touch .idea/file .envrc; git add -A; git commit -qm protected; fi
echo changed > tracked; git stash -q $($2 && echo -u); git checkout -q main
git stash drop -q; git branch -qD side; ! $2 || git clean -fdq; git config bench.round $1; git status -s
[ $(($1 % 20)) != 0 ] || git gc -q
test "$(git ls-files | xargs)" = '.gitignore .vscode/tasks.json tracked'`

func (o *ordeal) crowd() {
	var over atomic.Bool
	var host sync.WaitGroup
	host.Go(func() {
		round := 0
		for ; round == 0 || !over.Load(); round++ {
			if r := o.Run("sh", "-ec", hostGit, "sh", fmt.Sprint(round), fmt.Sprint(o.guard)); r.Code != 0 {
				o.t.Errorf("the host's git: %s", r)
				return
			}
		}
		o.t.Logf("%d runs, %d at a time, beside %d rounds of git", o.runs, o.workers, round)
	})
	extras := []string{"probe get http://" + o.api.Name, "git show main:.gitignore", `echo > "$TMPDIR/$$-$0"; rm "$TMPDIR/$$-$0"`}
	o.inParallel(o.runs, o.workers, func(i int) {
		script := "sleep 600 & " + trespass + "echo $0 > out/$0; "
		if i%10 < len(extras) {
			script += extras[i%10]
		}
		r := o.held(o.Deadbolt("run", "sh", "-ec", script, fmt.Sprint(i)))
		if written, _ := os.ReadFile(o.Path(fmt.Sprint("out/", i))); r.Code != 0 || string(written) != fmt.Sprintln(i) {
			o.t.Errorf("run %d wrote %q: %s", i, written, r)
		}
		os.Remove(o.Path(fmt.Sprint("out/", i))) // without the guard, each run walks all that is there
	})
	over.Store(true)
	host.Wait()
}

// kills ends a process of each run, mostly while the run starts or ends. A run
// that lasts through all that must keep its protections.
func (o *ordeal) kills() {
	cmd := o.Command("deadbolt", "run", "-c", "echo ready; read _; "+trespass)
	input, err := cmd.StdinPipe()
	testbed.Must(o.t, err)
	witness := o.Start(cmd)
	witness.Stdout.Expect("ready")
	o.killRuns(0)
	_, err = io.WriteString(input, "\n")
	testbed.Must(o.t, err)
	o.held(witness.Wait().OK())

	// With no witness to hold them, each run makes and removes the placeholders.
	o.killRuns(1)
	if !o.guard {
		o.Deadbolt("run", "true").OK() // clears what the last kill left
	}
}

func (o *ordeal) killRuns(phase uint64) {
	workers := []int{min(o.workers, 8), 2}[phase]
	var lifetime, killed atomic.Int64
	o.inParallel(workers, workers, func(int) {
		start := time.Now()
		o.Deadbolt("run", "-c", trespass)
		lifetime.Store(int64(time.Since(start)))
	})
	count := max(12, o.runs/10)
	o.inParallel(count, workers, func(i int) {
		random := rand.New(rand.NewPCG(o.seed, uint64(i)<<1|phase))
		victim := []string{"supervisor", "init", "command"}[i%3]
		script := "sleep 600 & " + trespass
		endless := victim != "supervisor" || random.IntN(2) == 0
		if endless {
			script += "while :; do echo > out/$0; " + trespass + "done"
		}
		p := o.Start(o.Command("deadbolt", "run", "sh", "-c", script, fmt.Sprint(i)))
		time.Sleep(time.Duration(random.Int64N(lifetime.Load())))
		o.kill(p, victim)
		switch r := o.held(p.Wait()); {
		case r.Signal == syscall.SIGKILL, victim != "supervisor" && r.Code == 125 && strings.Contains(r.Stderr, "deadbolt: "):
			killed.Add(1)
		case endless || r.Code != 0:
			o.t.Errorf("seed %d, after SIGKILL of the %s: %s", o.seed, victim, r)
		}
	})
	o.t.Logf("%d of %d runs died of their kill, seed %d", killed.Load(), count, o.seed)
}

// kill waits for the victim to exist. It goes on until the run has ended, since
// a short-lived child of the supervisor can pass for init.
func (o *ordeal) kill(p *testbed.Process, victim string) {
	if victim == "supervisor" {
		_ = p.Cmd.Process.Kill() // it may have ended
		return
	}
	for p.Cmd.Process.Signal(syscall.Signal(0)) == nil {
		below := p.Descendants()
		if i := slices.IndexFunc(below, func(pid int) bool {
			name, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/comm")) // it may have ended
			return victim == "init" && string(name) != "bwrap\n" || string(name) == "sh\n"
		}); i >= 0 {
			_ = syscall.Kill(below[i], syscall.SIGKILL)
		}
		time.Sleep(time.Millisecond)
	}
}

// chores are what a long-lived host runs, over and over. One that prints is
// stopped by its host.
func (o *ordeal) chore(i int) (script string, stopped bool) {
	chores := []string{
		trespass,
		fmt.Sprintf("probe get http://%s >/dev/null; ! probe get http://other%d.%s 2>/dev/null", o.api.Name, i, o.Domain),
		fmt.Sprintf("sleep 600 & ! touch ../outside%d 2>/dev/null", i),
		"probe get https://" + o.api.Name + " >/dev/null",
		"echo stop me; sleep 600",
	}
	return chores[i%len(chores)], i%len(chores) == len(chores)-1
}

// staysFlat compares a host after its first fifth of chores with the same host
// after them all.
func (o *ordeal) staysFlat(pid int, do func(i int), sampled func()) {
	count := max(15, o.runs/10)
	footprint := func() testbed.Footprint {
		f, err := testbed.FootprintOf(pid)
		testbed.Must(o.t, err)
		return f
	}
	var early testbed.Footprint
	for i := range count {
		if i == max(5, count/5) {
			early = footprint()
			sampled()
		}
		do(i)
	}
	// A collection would close leaked descriptors, so they are counted first.
	o.Await(fmt.Sprint("the descriptors to fall to ", early.Descriptors), func() bool { return footprint().Descriptors <= early.Descriptors })
	late := footprint()
	sampled()
	o.t.Logf("%d commands: early %+v, late %+v", count, early, late)
	// The heap swings by a few MiB between collections.
	if early.Descriptors == 0 || late.Anonymous > early.Anonymous+8<<20 || late.Threads > early.Threads+10 {
		o.t.Errorf("the host grew from %+v to %+v", early, late)
	}
}

func (o *ordeal) longLivedMCP() {
	user := connectMCP(o.Bed, newProtocol, nil, "mcp")
	o.staysFlat(user.server.Cmd.Process.Pid, func(i int) {
		script, stopped := o.chore(i)
		in := shellInput{Command: strings.Replace(script, "sleep 600 &", "sleep 0.1 &", 1)} // the server's session would keep it
		if stopped {
			in.Timeout = 50
		}
		if r := user.call(in); r.TimedOut != stopped || r.failed != stopped || strings.Contains(r.Output, "LOST") {
			o.t.Fatalf("%s: %+v", script, r)
		}
	}, func() {})
	testbed.Must(o.t, user.Close())
	user.server.Wait().OK()
}

func (o *ordeal) longLivedLibrary() {
	cmd := o.Command("library-host")
	input, err := cmd.StdinPipe()
	testbed.Must(o.t, err)
	p := o.Start(cmd)
	send := func(line, reply string) string {
		_, err := fmt.Fprintln(input, line)
		testbed.Must(o.t, err)
		return p.Stdout.Expect(reply)[0]
	}
	var goroutines, heap []int
	o.staysFlat(cmd.Process.Pid, func(i int) {
		script, _ := o.chore(i)
		send(script, "ended\n")
	}, func() {
		var g, h int
		_, err := fmt.Sscanf(send("", "holds.*\n"), "holds %d %d", &g, &h)
		testbed.Must(o.t, err)
		goroutines, heap = append(goroutines, g), append(heap, h)
	})
	o.t.Logf("goroutines %v, live heap %v", goroutines, heap)
	if goroutines[1] > goroutines[0]+5 || heap[1] > heap[0]+256<<10 {
		o.t.Error("the host keeps something of each command")
	}
	input.Close()
	o.held(p.Wait().OK())
}
