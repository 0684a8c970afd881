package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// session sends every run through one session, 20 at a time, and kills a fifth of
// them at a random moment.
func (o *ordeal) session() {
	b, port := sessionBed{o.Bed}, freePort()
	b.in("cd out; " + daemon("server", port)).OK()
	batch := func(from, count int) {
		o.inParallel(count, min(20, o.workers), func(i int) {
			i += from
			script := []string{
				trespass + dial(port),
				fmt.Sprintf("probe get http://%s; ! probe get http://other%d.%s 2>/dev/null", o.api.Name, i, o.Domain),
				fmt.Sprintf("echo %d >out/%d; rm -f out/%d", i, i%100, (i+50)%100),
				"sleep 0.01 & " + trespass,
				"(setsid sleep 600 &); " + trespass + "sleep 600",
			}[i%5]
			p := b.Start(b.command(script))
			if i%5 == 4 {
				time.Sleep(time.Duration(rand.New(rand.NewPCG(o.seed, uint64(i))).Int64N(int64(100 * time.Millisecond))))
				p.Signal([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[i%2])
			}
			if r := o.held(p.Wait()); r.Code != 0 && (i%5 != 4 || r.Signal == 0) {
				o.t.Errorf("seed %d, command %d: %s", o.seed, i, r)
			}
		})
		o.Await("all but the server to end", func() bool { return len(b.sessions()[0].Processes) == 2 })
	}
	total := func() (sum testbed.Footprint, processes int) {
		for _, pid := range b.family() {
			if f, err := testbed.FootprintOf(pid); err == nil { // it may just have ended
				sum.Anonymous, sum.Descriptors, sum.Threads = sum.Anonymous+f.Anonymous, sum.Descriptors+f.Descriptors, sum.Threads+f.Threads
			}
			threads, _ := os.ReadDir(fmt.Sprint("/proc/", pid, "/task"))
			for _, t := range threads {
				children, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/task/", t.Name(), "/children"))
				processes += len(strings.Fields(string(children))) // zombies too
			}
		}
		return sum, processes
	}
	// The owner's heap swings fourfold between collections, so one sample says little.
	var memory []int
	var early testbed.Footprint
	var before int
	for done, each := 0, max(20, o.runs/50); done < o.runs; done += each {
		batch(done, min(each, o.runs-done))
		now, processes := total()
		if memory = append(memory, now.Anonymous>>20); done < max(1, o.runs/5) {
			early, before = now, processes
		}
	}
	// Beside the server's generation, the last command's may be idle: a held change can bring that about.
	descriptors, inits := early.Descriptors+12, 1
	o.Await(fmt.Sprint("the descriptors to fall to ", descriptors, " and the processes to ", before+inits), func() bool {
		now, processes := total()
		return now.Descriptors <= descriptors && processes <= before+inits
	})
	late, after := total()
	o.t.Logf("%d commands: early %+v in %d processes, late %+v in %d; MiB: %v", o.runs, early, before, late, after, memory)
	fifth := max(1, len(memory)/5)
	median := func(samples []int) int { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
	if median(memory[len(memory)-fifth:]) > median(memory[:fifth])+16 || late.Threads > early.Threads+40 {
		o.t.Errorf("the session grew from %+v to %+v", early, late)
	}
	b.in(dial(port)).OK().Out("inside")
	b.Deadbolt("stop").OK().Out("with 2 processes")
}
