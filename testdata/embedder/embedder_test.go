// Package embedder uses the library as another project would. library_test.go
// builds it as a module of its own.
package embedder

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt"
)

// TestMain doubles as an HTTP client to run in the sandbox.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "fetch" {
		if _, err := http.Get(os.Args[2]); err != nil {
			os.Exit(4)
		}
		return
	}
	m.Run()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func sh(t *testing.T, script string, args ...string) *deadbolt.Cmd {
	cmd := deadbolt.Command(t.Context(), "sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir = t.TempDir()
	return cmd
}

func TestStreamsAndStatus(t *testing.T) {
	cmd := sh(t, `cat; echo "$GREETING $GITHUB_TOKEN" >&2; exit 3`)
	cmd.Stdin, cmd.Env = strings.NewReader("in\n"), append(os.Environ(), "GREETING=hi", "GITHUB_TOKEN=dummy")
	out, err := cmd.CombinedOutput()
	if exit, ok := errors.AsType[*deadbolt.ExitError](err); !ok || exit.ExitCode() != 3 || string(out) != "in\nhi \n" {
		t.Errorf("%q, %v", out, err)
	}
	if cmd.Run() == nil || cmd.Wait() == nil {
		t.Error("a Cmd was reused")
	}
	gated := deadbolt.Gate(t.Context(), "true")
	if gated.Args = []string{"false"}; gated.Run() == nil {
		t.Error("Args were ignored")
	}
	if err := deadbolt.Command(t.Context(), "no-such-program").Run(); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("a missing program gave %v", err)
	}
}

// Nobody reads the errors until the output has come.
func TestOneStreamDoesNotHoldUpTheOther(t *testing.T) {
	cmd := sh(t, `echo err >&2; sleep 0.2; echo out`)
	out, outEnd := io.Pipe()
	errs, errsEnd := io.Pipe()
	cmd.Stdout, cmd.Stderr = outEnd, errsEnd
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	first, _ := bufio.NewReader(out).ReadString('\n')
	second, _ := bufio.NewReader(errs).ReadString('\n')
	if err := cmd.Wait(); err != nil || first+second != "out\nerr\n" {
		t.Errorf("%q, %q, %v", first, second, err)
	}
}

// All are running before any writes, and each may write one folder only.
func TestManyPoliciesAtOnce(t *testing.T) {
	const n = 8
	var folders []string
	for range n {
		folders = append(folders, t.TempDir())
	}
	gate, release, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer gate.Close()
	var started, ended sync.WaitGroup
	started.Add(n)
	for i, own := range folders {
		cmd := sh(t, `read _; for d; do touch "$d/$ID"; done; true`, folders...)
		cmd.Config.AllowWrite, cmd.Stdin, cmd.Env = []string{own}, gate, append(os.Environ(), fmt.Sprint("ID=", i))
		ended.Go(func() {
			err := cmd.Start()
			if started.Done(); err == nil {
				err = cmd.Wait()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	started.Wait()
	release.Close()
	ended.Wait()
	for i, folder := range folders {
		if made, _ := filepath.Glob(folder + "/*"); len(made) != 1 || filepath.Base(made[0]) != fmt.Sprint(i) {
			t.Errorf("folder %d holds %q", i, made)
		}
	}
}

func TestQuestionsAndDenialsReachTheirOwnCommand(t *testing.T) {
	var all sync.WaitGroup
	for _, host := range []string{"a.example.test:443", "b.example.test:8443"} {
		cmd := sh(t, `exec "$@"`, os.Args[0], "fetch", "https://"+host)
		all.Go(func() {
			var heard []string
			cmd.Ask = func(_ context.Context, q deadbolt.Question) deadbolt.Answer {
				heard = append(heard, "ask "+q.Host)
				return deadbolt.Refuse
			}
			cmd.OnDenial = func(d deadbolt.Denial) {
				if d.Kind == "connect" {
					heard = append(heard, "deny "+d.Target)
				}
			}
			if err := cmd.Run(); err == nil || strings.Join(heard, ", ") != "ask "+host+", deny "+host {
				t.Errorf("%s: %q, %v", host, heard, err)
			}
		})
	}
	all.Wait()
}

// The pipe reaches its end only when every process that holds it has gone.
func TestContextAndSignalsEndEverything(t *testing.T) {
	const script = "sleep 900 & (sleep 900 &); echo up; wait"
	for _, how := range []string{"context", "signal", "unconfined"} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		cmd := deadbolt.Gate(ctx, script)
		cmd.DangerouslyDisableSandbox = how == "unconfined"
		cmd.Confirm = func(context.Context, deadbolt.Decision) bool { return true }
		r, w, err := os.Pipe()
		cmd.Dir, cmd.Stdout = t.TempDir(), w
		if err := errors.Join(err, cmd.Start(), w.Close()); err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		if _, err := bufio.NewReader(r).ReadString('\n'); err != nil {
			t.Fatal(err)
		}
		want := syscall.SIGKILL
		if how != "signal" {
			cancel()
		} else if want = syscall.SIGTERM; cmd.Signal(want) != nil {
			t.Fatal("no signal was sent")
		}
		err = cmd.Wait()
		if exit, ok := errors.AsType[*deadbolt.ExitError](err); !ok || exit.Signal != want || errors.Is(err, context.Canceled) == (how == "signal") {
			t.Errorf("%s: %v", how, err)
		}
		if _, err := io.ReadAll(r); err != nil {
			t.Error(err)
		}
	}
}

func TestOnlyAnApprovedGateLeavesTheSandbox(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	var prompts []string
	escape := func(answer ...bool) error {
		cmd := deadbolt.Gate(t.Context(), "touch "+outside)
		cmd.Dir, cmd.DangerouslyDisableSandbox = t.TempDir(), true
		if len(answer) > 0 {
			cmd.Confirm = func(_ context.Context, d deadbolt.Decision) bool {
				prompts = append(prompts, d.Prompt)
				return answer[0]
			}
		}
		return cmd.Run()
	}
	plain := sh(t, `touch "$1"`, outside)
	plain.DangerouslyDisableSandbox = true
	if plain.Run() == nil || !errors.Is(escape(), deadbolt.ErrRefused) || !errors.Is(escape(false), deadbolt.ErrRefused) || exists(outside) {
		t.Fatal("it ran unapproved, or with the wrong error")
	}
	if err := escape(true); err != nil || !exists(outside) || len(prompts) != 2 || !strings.Contains(prompts[1], outside) {
		t.Errorf("%v after %q", err, prompts)
	}

	// This program is not deadbolt's command line, and must not be started as it.
	if d, err := deadbolt.Gate(t.Context(), "deadbolt status").Decide(); err != nil || !d.Sandboxed {
		t.Errorf("%+v, %v", d, err)
	}
}
