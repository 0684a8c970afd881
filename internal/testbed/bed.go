package testbed

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Timeout bounds each wait. It is generous because only a failure reaches it.
var Timeout = func() time.Duration {
	if d, err := time.ParseDuration(os.Getenv(timeoutVar)); err == nil {
		return d
	}
	return 3 * time.Minute
}()

// suite is what the tests of one pass share.
type suite struct {
	dir      string
	beds     atomic.Int64
	ca       *authority
	resolver *resolver // nil unless Isolated
}

var currentSuite = sync.OnceValues(func() (*suite, error) {
	s := &suite{dir: os.Getenv(dirVar)}
	if s.dir == "" {
		return nil, errors.New("TestMain must call testbed.Main")
	}
	var err error
	if s.ca, err = newAuthority(filepath.Join(s.dir, "ca.pem")); err == nil && Isolated() {
		s.resolver, err = startResolver()
	}
	return s, err
})

// Bed is the world of one test.
type Bed struct {
	Work    string // holds Home and Project; the rest of it is outside the sandbox's reach
	Home    string
	Project string // where commands start; may be changed
	Temp    string // $TMPDIR as deadbolt finds it
	Domain  string // the test hosts' names end in it, as in "t7.test"
	CAFile  string // the certificate of the authority behind the test hosts

	// Env is the whole environment of commands.
	Env []string

	t        testing.TB
	suite    *suite
	hosts    map[string]*Host
	terminal *Terminal // a script's
}

// New makes a bed that lasts until the end of the test.
func New(t testing.TB) *Bed {
	t.Helper()
	return newBed(t, "")
}

func newBed(t testing.TB, work string) *Bed {
	t.Helper()
	s, err := currentSuite()
	Must(t, err)
	id := fmt.Sprint("t", s.beds.Add(1))
	if work == "" {
		work = filepath.Join(s.dir, id+"-work")
	}
	b := &Bed{
		Work: work, Home: filepath.Join(work, "home"), Project: filepath.Join(work, "project"),
		Temp: filepath.Join(s.dir, id), Domain: id + ".test", CAFile: s.ca.file,
		t: t, suite: s, hosts: map[string]*Host{},
	}
	for _, dir := range []string{b.Home, b.Project, b.Temp} {
		Must(t, os.MkdirAll(dir, 0o755))
	}
	if os.Getenv(keepVar) == "" {
		t.Cleanup(func() { removeAll(b.Temp); removeAll(b.Work) })
	}
	b.Env = []string{
		"WORK=" + b.Work, "HOME=" + b.Home, "PROJECT=" + b.Project, "TMPDIR=" + b.Temp, "DOMAIN=" + b.Domain,
		"PATH=" + searchPath(), "SHELL=/bin/sh", "TERM=dumb", "LANG=" + locale(),
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.test",
		"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.test",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
		"SSL_CERT_FILE=" + b.CAFile, "CURL_CA_BUNDLE=" + b.CAFile, "GIT_SSL_CAINFO=" + b.CAFile, "NODE_EXTRA_CA_CERTS=" + b.CAFile,
	}
	for _, assignment := range os.Environ() {
		if strings.HasPrefix(assignment, "DEADBOLT_TEST_") {
			b.Env = append(b.Env, assignment)
		}
	}
	// These programs find their installation through the real home.
	for name, dir := range map[string]string{"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv"} {
		if dir = filepath.Join(os.Getenv("HOME"), dir); os.Getenv(name) != "" {
			b.Setenv(name, os.Getenv(name))
		} else if _, err := os.Stat(dir); err == nil {
			b.Setenv(name, dir)
		}
	}
	return b
}

func locale() string {
	if runtime.GOOS == "darwin" {
		return "en_US.UTF-8" // C.UTF-8 came with macOS 15
	}
	return "C.UTF-8"
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// T returns the test that the bed belongs to.
func (b *Bed) T() testing.TB { return b.t }

// Setenv sets a variable for later commands.
func (b *Bed) Setenv(name, value string) { b.Env = append(b.Env, name+"="+value) }

// Getenv returns a variable of Env.
func (b *Bed) Getenv(name string) string {
	for _, assignment := range slices.Backward(b.Env) {
		if value, ok := strings.CutPrefix(assignment, name+"="); ok {
			return value
		}
	}
	return ""
}

// Path makes name absolute: "~/x" is under Home, and "x" under Project.
func (b *Bed) Path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(b.Home, rest)
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(b.Project, name)
}

// Write makes a file and its folders, and returns its Path. A file that starts
// with "#!" is executable.
func (b *Bed) Write(name, content string) string {
	b.t.Helper()
	path, mode := b.Path(name), fs.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	Must(b.t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(b.t, writeFile(path, content, mode))
	return path
}

// Read returns the content of a file.
func (b *Bed) Read(name string) string {
	b.t.Helper()
	content, err := os.ReadFile(b.Path(name))
	Must(b.t, err)
	return string(content)
}

// Exists reports whether anything, even a dangling link, has the name.
func (b *Bed) Exists(name string) bool {
	_, err := os.Lstat(b.Path(name))
	return err == nil
}

// Tree describes all that is in a folder, one entry a line, with a digest of
// each file: equal trees give equal text.
func (b *Bed) Tree(dir string) string {
	b.t.Helper()
	text, err := tree(b.Path(dir))
	Must(b.t, err)
	return text
}

// Await waits for a condition that no descriptor reports.
func (b *Bed) Await(what string, done func() bool) {
	b.t.Helper()
	if !eventually(done) {
		b.t.Fatalf("timed out waiting for %s", what)
	}
}

func eventually(done func() bool) bool {
	for deadline := time.Now().Add(Timeout); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Command prepares a program from the bed's PATH, on which deadbolt and probe
// come first. It is killed when the test ends, or after twice the Timeout.
func (b *Bed) Command(name string, args ...string) *exec.Cmd {
	b.t.Helper()
	return b.command(b.Project, b.Env, name, args...)
}

func (b *Bed) command(dir string, env []string, name string, args ...string) *exec.Cmd {
	b.t.Helper()
	path := name
	if !strings.Contains(name, "/") {
		if path = lookPath(name, (&Bed{Env: env}).Getenv("PATH")); path == "" {
			b.t.Fatalf("%s is not on PATH", name)
		}
	}
	ctx, cancel := context.WithTimeout(b.t.Context(), 2*Timeout)
	b.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Args[0] = name
	cmd.Dir, cmd.Env = dir, append(slices.Clone(env), "PWD="+dir)
	cmd.WaitDelay = Timeout
	return cmd
}

// Run runs a program outside the sandbox, unless the program is deadbolt.
func (b *Bed) Run(name string, args ...string) Result {
	b.t.Helper()
	return b.Start(b.Command(name, args...)).Wait()
}

// Deadbolt runs the binary under test.
func (b *Bed) Deadbolt(args ...string) Result {
	b.t.Helper()
	return b.Run("deadbolt", args...)
}
