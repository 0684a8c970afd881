//go:build darwin || linux

package macos

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/toolenv"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// The tests run against Seatbelt on macOS, and against fakes on Linux.

const supervisorArg = "supervise"

// TestMain also serves as a supervisor for tests that kill one or give it a
// terminal. Its arguments are sandbox-exec's path, the job, the folder and a script.
func TestMain(m *testing.M) {
	if len(os.Args) != 6 || os.Args[1] != supervisorArg {
		os.Exit(m.Run())
	}
	job, _ := strconv.Atoi(os.Args[3])
	b := bedIn(systemAt(os.Args[2]), os.Args[4], os.Args[5])
	b.spec.Job, b.spec.Files = engine.Job(job), []*os.File{os.Stdin, os.Stdout, os.Stderr}
	p, err := b.sys.start(b.spec)
	if err == nil {
		_, err = p.Wait()
	}
	fmt.Println("supervised:", err)
}

type bed struct {
	sys  system
	spec engine.Spec
	out  *bufio.Reader

	notices []string
	proxy   net.Listener
	token   string
}

func (b *bed) Serve(l net.Listener, token string) { b.proxy, b.token = l, token }

func (b *bed) Env(addr, token string) []string {
	return []string{"HTTPS_PROXY=http://" + token + "@" + addr, "no_proxy=localhost"}
}

func bedIn(sys system, dir, script string) *bed {
	b := &bed{sys: sys}
	b.spec = engine.Spec{
		Policy: &policy.Policy{Files: policy.Files{AllowWrite: []policy.PathRule{{Base: dir, Role: policy.RoleProject}}}},
		Dirs:   project.Dirs{Home: "/Users/u", Project: dir},
		Command: engine.Command{
			Args: []string{"sh", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"}, Dir: dir, Network: b,
			Deny:   func(report.Denial) {},
			Notice: func(line string) { b.notices = append(b.notices, line) },
		},
	}
	b.spec.Final = finalOf(&b.spec)
	return b
}

func finalOf(spec *engine.Spec) func(policy.Abilities) *policy.Policy {
	return func(can policy.Abilities) *policy.Policy {
		c := config.Config{Dirs: spec.Dirs, Policy: spec.Policy}
		return c.Final(can, config.Prepared{Tools: toolenv.Result{Replace: spec.Replace}})
	}
}

func newBed(t *testing.T, script string) *bed {
	t.Helper()
	t.Parallel()
	return bedIn(testSystem(t), fspath.Real(t.TempDir()), script)
}

// start runs the command with its output in b.out, unless the test has set descriptors.
func (b *bed) start(t *testing.T) engine.Process {
	t.Helper()
	if b.spec.Files == nil {
		r, w, err := os.Pipe()
		must(t, err)
		defer w.Close()
		t.Cleanup(func() { r.Close() })
		b.spec.Files, b.out = []*os.File{nil, w, w}, bufio.NewReader(r)
	}
	p, err := b.sys.start(b.spec)
	must(t, err)
	t.Cleanup(func() {
		must(t, p.Kill())
		wait(t, p)
	})
	return p
}

func (b *bed) run(t *testing.T) (string, engine.Exit) {
	t.Helper()
	exit := wait(t, b.start(t))
	out, err := io.ReadAll(b.out)
	must(t, err)
	return string(out), exit
}

func wait(t *testing.T, p engine.Process) engine.Exit {
	t.Helper()
	exit, err := p.Wait()
	must(t, err)
	return exit
}

func readPID(t *testing.T, r *bufio.Reader) int {
	t.Helper()
	line, err := r.ReadString('\n')
	must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(line))
	must(t, err)
	return pid
}

func (b *bed) find(t *testing.T, pid int) (task, bool) {
	t.Helper()
	tasks, err := b.sys.processes()
	must(t, err)
	if i := slices.IndexFunc(tasks, func(t task) bool { return t.pid == pid }); i >= 0 {
		return tasks[i], true
	}
	return task{}, false
}

// awaitGone polls, as a process that is not our child gives no event.
func (b *bed) awaitGone(t *testing.T, pid int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if found, alive := b.find(t, pid); !alive {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%+v is still there", found)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The role of a process that leaves its group and session and loses its parent.
const daemonArg = "daemon"

func init() {
	if len(os.Args) == 2 && os.Args[1] == daemonArg {
		if _, err := syscall.Setsid(); err != nil {
			panic(err)
		}
		fmt.Println(os.Getpid())
		time.Sleep(2 * time.Minute)
		os.Exit(1)
	}
}

// daemon is a script that prints the number of such a process.
func daemon(t *testing.T) string {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	return "{ (" + report.Quote(self) + " " + daemonArg + " &) | head -1; }"
}

func (b *bed) ServeConn(c net.Conn, _ string) { c.Close() }
