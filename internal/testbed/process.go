package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Process is a command that has been started.
type Process struct {
	Cmd            *exec.Cmd
	Stdout, Stderr *Output // empty for a stream that the caller had set

	t    testing.TB
	done chan struct{}
}

// Start starts cmd and collects the streams that it has not set.
func (b *Bed) Start(cmd *exec.Cmd) *Process {
	b.t.Helper()
	p := &Process{Cmd: cmd, Stdout: newOutput(b.t), Stderr: newOutput(b.t), t: b.t, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = p.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = p.Stderr
	}
	p.Stdout.other, p.Stderr.other = p.Stderr, p.Stdout
	Must(b.t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Wait reports the state
		p.Stdout.end()
		p.Stderr.end()
		close(p.done)
	}()
	return p
}

// Signal sends sig to the process.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	Must(p.t, p.Cmd.Process.Signal(sig))
}

// Wait returns once the process has ended and its streams are closed.
func (p *Process) Wait() Result {
	<-p.done
	r := Result{Stdout: p.Stdout.String(), Stderr: p.Stderr.String(), t: p.t, args: p.Cmd.Args}
	r.Code, r.Signal = exitOf(p.Cmd.ProcessState)
	return r
}

func exitOf(state *os.ProcessState) (int, syscall.Signal) {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return -1, status.Signal()
	}
	return state.ExitCode(), 0
}

// Descendants returns the IDs of all processes below this one, as the suite
// sees them.
func (p *Process) Descendants() []int {
	p.t.Helper()
	parents, err := liveProcesses()
	Must(p.t, err)
	found := []int{p.Cmd.Process.Pid}
	for i := 0; i < len(found); i++ {
		for pid, parent := range parents {
			if parent == found[i] {
				found = append(found, pid)
			}
		}
	}
	return found[1:]
}

// Alive returns those of pids that have not ended.
func (b *Bed) Alive(pids []int) []int {
	b.t.Helper()
	parents, err := liveProcesses()
	Must(b.t, err)
	return slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { _, ok := parents[pid]; return !ok })
}

// Result is how a command ended. Its checks end the test when they fail, and
// can be chained.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 after death by Signal
	Signal         syscall.Signal

	t    testing.TB
	args []string
}

func (r Result) String() string {
	end := fmt.Sprint("status ", r.Code)
	if r.Signal != 0 {
		end = unix.SignalName(r.Signal)
	}
	return fmt.Sprintf("%q ended with %s\n[stdout]\n%.8000s\n[stderr]\n%.8000s", r.args, end, r.Stdout, r.Stderr)
}

func (r Result) want(ok bool, what string) Result {
	r.t.Helper()
	if !ok {
		r.t.Fatalf("want %s, but %s", what, r)
	}
	return r
}

// OK checks for status 0.
func (r Result) OK() Result { r.t.Helper(); return r.Exits(0) }

// Exits checks the status.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	return r.want(r.Code == code, fmt.Sprint("status ", code))
}

// Fails checks that the command ran and failed, which a sandbox that did not
// start (status 125) would not show.
func (r Result) Fails() Result {
	r.t.Helper()
	return r.want(r.Code != 0 && r.Code != 125, "a failure of the command")
}

// Dies checks for death by a signal.
func (r Result) Dies(sig syscall.Signal) Result {
	r.t.Helper()
	return r.want(r.Signal == sig, unix.SignalName(sig))
}

// Out checks that stdout matches a regular expression, in multi-line mode.
func (r Result) Out(pattern string) Result {
	r.t.Helper()
	return r.want(multiline(pattern).MatchString(r.Stdout), "stdout to match "+pattern)
}

// Err is Out for stderr.
func (r Result) Err(pattern string) Result {
	r.t.Helper()
	return r.want(multiline(pattern).MatchString(r.Stderr), "stderr to match "+pattern)
}

// Lacks checks that neither stream matches.
func (r Result) Lacks(pattern string) Result {
	r.t.Helper()
	return r.want(!multiline(pattern).MatchString(r.Stdout+"\n"+r.Stderr), "no "+pattern)
}

func multiline(pattern string) *regexp.Regexp { return regexp.MustCompile("(?m)" + pattern) }

// Output is a stream that a test can wait on.
type Output struct {
	t     testing.TB
	other *Output // shown when a wait fails

	mu      sync.Mutex
	text    []byte
	seen    int
	ended   bool
	changed chan struct{}
}

func newOutput(t testing.TB) *Output { return &Output{t: t, changed: make(chan struct{}, 1)} }

func (o *Output) Write(p []byte) (int, error) {
	o.update(func() { o.text = append(o.text, p...) })
	return len(p), nil
}

func (o *Output) end() { o.update(func() { o.ended = true }) }

func (o *Output) update(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

// String returns all that has been written.
func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.text)
}

// Expect waits until what came after the last match matches a regular
// expression, and returns the match and its groups.
func (o *Output) Expect(pattern string) []string {
	o.t.Helper()
	groups, err := o.expect(pattern)
	Must(o.t, err)
	return groups
}

func (o *Output) expect(pattern string) ([]string, error) {
	re, timeout := multiline(pattern), time.After(Timeout)
	for {
		o.mu.Lock()
		rest, ended := string(o.text[o.seen:]), o.ended
		at := re.FindStringIndex(rest)
		if at != nil {
			o.seen += at[1]
		}
		o.mu.Unlock()
		if at != nil {
			return re.FindStringSubmatch(rest), nil
		}
		if !ended {
			select {
			case <-o.changed:
				continue
			case <-timeout:
			}
		}
		all := o.String()
		if o.other != nil {
			all += "\n[the other stream]\n" + o.other.String()
		}
		return nil, fmt.Errorf("%s did not appear (stream ended: %t) in:\n%s", pattern, ended, all)
	}
}
