//go:build linux

package pid1

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
)

// freezer halts the sandbox while the user answers a question on the terminal
// that they share, so that the command can neither read the answer nor draw
// over the question.
//
// SIGSTOP alone would not hold, since a process can set a timer that sends it
// SIGCONT. So init also traces each stopped thread. Where it may not, it counts
// the thread's turns on a processor, and a change voids the answer.
type freezer struct {
	stopped []int // parents first
	seen    map[int]bool
	traced  map[int]bool
	turns   map[int]string // of threads that are not traced

	release, released chan struct{}
}

func freeze() (*freezer, error) {
	f := &freezer{
		seen: map[int]bool{}, traced: map[int]bool{}, turns: map[int]string{},
		release: make(chan struct{}), released: make(chan struct{}),
	}
	result := make(chan error)
	go func() {
		// Tracing belongs to a thread, and ends with it.
		runtime.LockOSThread()
		defer close(f.released)
		result <- f.haltAll()
		<-f.release
	}()
	if err := <-result; err != nil {
		return nil, errors.Join(err, f.thaw())
	}
	return f, nil
}

// haltAll repeats until two passes find nothing running. The kernel has no
// event for "every thread has stopped".
func (f *freezer) haltAll() error {
	const patience = 10 * time.Second
	quiet := 0
	for start := time.Now(); quiet < 2; time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			return errors.New("its processes would not stop")
		}
		processes, err := proctree.Descendants(os.Getpid())
		if err != nil {
			return err
		}
		quiet++
		for _, p := range processes {
			if !f.halt(p) {
				// A shell that outran its child would report the job as stopped.
				quiet = 0
				f.await(p.ID)
			}
		}
	}
	return nil
}

func halted(t proctree.Task) bool { return strings.IndexByte("TtZXD", t.State) >= 0 }

func running(t proctree.Task) bool { return !halted(t) }

// await gives a process a moment to stop.
func (f *freezer) await(pid int) {
	for tries := 0; tries < 50 && slices.ContainsFunc(proctree.Threads(pid), running); tries++ {
		time.Sleep(100 * time.Microsecond)
	}
}

// halt takes one step with a process and reports whether none was needed.
func (f *freezer) halt(p proctree.Task) bool {
	threads := proctree.Threads(p.ID)
	if !f.seen[p.ID] && p.State != 'T' {
		f.stopped = append(f.stopped, p.ID)
	}
	if !f.seen[p.ID] || slices.ContainsFunc(threads, running) {
		f.seen[p.ID] = true
		_ = unix.Kill(p.ID, unix.SIGSTOP) // the next pass shows the result
		return false
	}
	settled := true
	for _, t := range threads {
		if f.traced[t.ID] || t.State == 'Z' {
			continue
		}
		if unix.PtraceSeize(t.ID) == nil {
			_ = unix.PtraceInterrupt(t.ID) // as above
			f.traced[t.ID], settled = true, false
		} else if now := turns(t.ID); f.turns[t.ID] != now {
			f.turns[t.ID], settled = now, false
		}
	}
	return settled
}

func turns(thread int) string {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(thread) + "/status") // empty once it has gone
	_, counts, _ := strings.Cut(string(status), "voluntary_ctxt_switches")
	return counts
}

func (f *freezer) thaw() error {
	var err error
	for thread, before := range f.turns {
		if t, _ := proctree.Get(thread); turns(thread) != before || running(t) {
			err = errors.New("a sandboxed process ran while the question was open")
		}
	}
	close(f.release)
	<-f.released
	for _, pid := range slices.Backward(f.stopped) {
		_ = unix.Kill(pid, unix.SIGCONT) // it may have been killed meanwhile
	}
	return err
}
