//go:build linux

package guard

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// Go never ends the main thread, so no test may confine it.
func init() { runtime.LockOSThread() }

// bed is a guard with a project and a native folder. It confines one thread of
// the test, and no mount backs it up: whatever holds here holds by the guard.
type bed struct {
	testing.TB
	*Guard
	project, temp string

	mu      sync.Mutex
	denials []report.Denial
}

func newBed(tb testing.TB) *bed {
	if landlock.Probe() < landlock.ABITruncate {
		tb.Skip("the guard needs Landlock ABI 3")
	}
	top, err := filepath.EvalSymlinks(tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	b := &bed{TB: tb, project: top + "/project", temp: top + "/temp"}
	b.must(os.Mkdir(b.project, 0o755), os.Mkdir(b.temp, 0o755))
	b.Guard = New(Config{
		Files: policy.Files{
			AllowWrite: []policy.PathRule{{Base: b.project, Role: policy.RoleProject}, {Base: b.temp, Role: policy.RolePrivate}},
			Protect:    []policy.PathRule{{Base: b.project + "/.envrc", Role: policy.RoleName}, {Base: b.project + "/.vscode", Role: policy.RoleName}},
		},
		Home: top + "/home", Guarded: []string{b.project}, Native: []string{b.temp},
		Notice: func(int, string) {},
		Deny: func(_ int, d report.Denial) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.denials = append(b.denials, d)
		},
	})
	tb.Chdir(b.project)
	return b
}

func (b *bed) denyWrite(base, glob string) {
	b.config.Files.DenyWrite = append(b.config.Files.DenyWrite, policy.PathRule{Base: filepath.Join(b.project, base), Glob: glob})
}

// confine runs body on a thread that is confined as a command is.
func (b *bed) confine(body func()) {
	b.Helper()
	b.onThread(func(listener int) {
		var server notify.Server
		b.Register(&server)
		server.Start(listener, func(err error) { panic(err) })
		body()
	})
}

func (b *bed) onThread(body func(listener int)) {
	b.Helper()
	done := make(chan error, 1)
	go func() {
		defer close(done)
		// Never unlocked, so the confinement ends with the thread.
		runtime.LockOSThread()
		listener, err := b.restrict()
		if done <- err; err == nil {
			body(listener)
		}
	}()
	if err := <-done; errors.Is(err, unix.EBUSY) {
		b.Skip("this process already has a seccomp listener")
	} else if err != nil {
		b.Fatal(err)
	}
	<-done
}

func (b *bed) restrict() (listener int, err error) {
	ruleset, err := landlock.New(landlock.Probe(), landlock.Write, false)
	if err != nil {
		return -1, err
	}
	defer ruleset.Close()
	for _, path := range []string{b.temp, "/dev/null"} {
		fd, err := unix.Open(path, unix.O_PATH, 0)
		if err = errors.Join(err, ruleset.Allow(fd, landlock.Write), unix.Close(fd)); err != nil {
			return -1, err
		}
	}
	program, err := seccomp.Compile(b.Rules())
	if err = errors.Join(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), ruleset.RestrictThread()); err != nil {
		return -1, err
	}
	return program.Listen()
}

func (b *bed) must(errs ...error) {
	b.Helper()
	for i, err := range errs {
		if err != nil {
			b.Errorf("step %d: %v", i+1, err)
		}
	}
}

func (b *bed) fails(want unix.Errno, errs ...error) {
	b.Helper()
	for i, err := range errs {
		if !errors.Is(err, want) {
			b.Errorf("step %d: got %v, want %v", i+1, err, want)
		}
	}
}

func (b *bed) absent(paths ...string) {
	b.Helper()
	for _, path := range paths {
		if _, err := os.Lstat(path); err == nil {
			b.Errorf("%s exists", path)
		}
	}
}

func (b *bed) holds(path, want string) {
	b.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		b.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func (b *bed) reported(text string) {
	b.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.ContainsFunc(b.denials, func(d report.Denial) bool { return strings.Contains(d.Text(), text) }) {
		b.Errorf("no denial mentions %q: %v", text, b.denials)
	}
}

// put writes a file and makes its folders.
func put(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}

func exchange(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}
