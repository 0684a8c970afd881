//go:build darwin || linux

package macos

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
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

// inSession stands in a job's place.
const inSession engine.Job = 99

// TestMain also serves as a supervisor for tests that kill one or give it a
// terminal. Its arguments are sandbox-exec's path, the job, the folder and a script.
func TestMain(m *testing.M) {
	if len(os.Args) != 6 || os.Args[1] != supervisorArg {
		os.Exit(m.Run())
	}
	job, _ := strconv.Atoi(os.Args[3])
	b := bedIn(systemAt(os.Args[2]), os.Args[4], os.Args[5])
	b.spec.Job, b.spec.Files = engine.Job(job), []*os.File{os.Stdin, os.Stdout, os.Stderr}
	if b.spec.Job == inSession {
		b.session = &Session{sys: b.sys}
	}
	p, err := b.exec()
	if err == nil {
		_, err = p.Wait()
	}
	fmt.Println("supervised:", err)
}

type bed struct {
	sys  system
	spec engine.Spec
	out  *bufio.Reader

	session *Session // in which it runs, unless nil

	notices lines
	proxy   string // its address
	token   string
}

func (b *bed) Serve(net.Listener, string) { panic("the engine must look at each client") }

// ServeConn tells a client whose proxy it has reached, and whether that wants a password.
func (b *bed) ServeConn(c net.Conn, token string) {
	fmt.Fprintln(c, "proxy of", b.spec.ID, "password", token != "")
	c.Close()
}

func (b *bed) Env(addr, token string) []string {
	if token == "" {
		return []string{"JAVA_TOOL_OPTIONS=-Dhttps.proxy=" + addr}
	}
	b.proxy, b.token = addr, token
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
			Notice: b.notices.add,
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

func (b *bed) exec() (engine.Process, error) {
	if b.session != nil {
		return b.session.Exec(b.spec)
	}
	return b.sys.start(b.spec)
}

// lines collects what several goroutines say.
type lines struct {
	mu   sync.Mutex
	text string
}

func (l *lines) add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text += line + "\n"
}

// take returns them, and starts afresh.
func (l *lines) take() (text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	text, l.text = l.text, ""
	return text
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
	p, err := b.exec()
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

// roles are programs that scripts can run.
var roles = map[string]func(){
	// A daemon leaves its group and session, and its script sees to it that it loses its parent.
	"daemon": func() {
		check(syscall.Setsid())
		fmt.Println(os.Getpid())
	},
	"server": func() {
		l := check(net.Listen("tcp4", "127.0.0.1:0"))
		fmt.Println(l.Addr().(*net.TCPAddr).Port)
		check(l.Accept())
	},
	"client": func() {
		_, addr, _ := strings.Cut(os.Getenv("HTTPS_PROXY"), "@")
		check(io.Copy(os.Stdout, check(net.Dial("tcp4", addr))))
		os.Exit(0)
	},
	"hog": func() {
		ballast := bytes.Repeat([]byte{1}, 96<<20)
		time.Sleep(2 * time.Minute)
		runtime.KeepAlive(ballast)
	},
}

func check[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func init() {
	if len(os.Args) == 2 && roles[os.Args[1]] != nil {
		roles[os.Args[1]]()
		time.Sleep(2 * time.Minute)
		os.Exit(1)
	}
}

func role(name string) string { return report.Quote(check(os.Executable())) + " " + name }

// daemon is a script that prints the number of such a process.
func daemon(t *testing.T) string {
	t.Helper()
	return "{ (" + role("daemon") + " &) | head -1; }"
}
