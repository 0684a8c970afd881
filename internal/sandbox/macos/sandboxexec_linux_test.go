package macos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// fakeFile is a file through which a test steers or observes the fakes.
func (b *bed) fakeFile(name string) string { return filepath.Join(filepath.Dir(b.sys.log), name) }

func TestWholeProfileArrives(t *testing.T) {
	b := newBed(t, "true")
	// Twice what macOS allows for all arguments together.
	for i := range 4200 {
		b.spec.Policy.Files.DenyRead = append(b.spec.Policy.Files.DenyRead, policy.PathRule{Base: fmt.Sprintf("/%0500d", i)})
	}
	b.spec.Replace = map[string][]byte{"/Users/u/.npmrc": nil}
	out, err := os.Create(b.spec.Dir + "/out")
	must(t, err)
	defer out.Close()
	in, err := os.Open(os.Args[0])
	must(t, err)
	defer in.Close()
	b.spec.Files = []*os.File{in, out}
	wait(t, b.start(t))

	text, err := os.ReadFile(b.fakeFile("profile"))
	must(t, err)
	for _, want := range []string{
		`4199")`, `(subpath "/Users/u/.npmrc")`, ".outside", b.spec.Dir + `/.git")`,
		`"localhost` + strings.TrimPrefix(b.proxy, "127.0.0.1") + `"`,
		`(allow file-write-data (literal "` + out.Name() + `"))`,
	} {
		if len(text) < 2<<20 || !strings.Contains(string(text), want) {
			t.Errorf("%d bytes, and no %s", len(text), want)
		}
	}
}

func TestSandboxExecFails(t *testing.T) {
	b := newBed(t, "echo > ran")
	for complaint, want := range map[string]string{
		"sandbox-exec: sandbox_apply: Operation not permitted\n":           "inside another sandbox",
		"sandbox-exec: data object length 84244 exceeds maximum (65535)\n": "rules are too many",
		"sandbox-exec: unbound variable: \x1b\n":                           `unbound variable: \x1b`,
		"":                                                                 "status 71",
	} {
		must(t, os.WriteFile(b.fakeFile("complaint"), []byte(complaint), 0o600))
		_, err := b.sys.start(b.spec)
		expectUnavailable(t, b, err, want)
		_, err = b.sys.describe(b.spec.Policy)
		expectUnavailable(t, b, err, want)
	}
}

func TestNothingRunsUnlessTheKernelConfirms(t *testing.T) {
	b := newBed(t, "echo > ran")
	must(t, os.WriteFile(b.fakeFile("unconfined"), nil, 0o600))
	_, err := b.sys.start(b.spec)
	expectUnavailable(t, b, err, "does not confirm")
}

func TestDenialArrivesFromTheLog(t *testing.T) {
	b := newBed(t, `exec 3<>"$0"; echo file-write-create /Users/u/x >&3; echo $$; exec sleep 120`)
	b.spec.Args = append(b.spec.Args, b.fakeFile("kernel"))
	texts := make(chan string, 1)
	b.spec.Deny = func(d report.Denial) { texts <- d.Text() }
	b.start(t)
	if got, want := <-texts, "blocked write to /Users/u/x: outside the writable folders"; !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUnreadableLogIsMentionedOnFailure(t *testing.T) {
	b := newBed(t, "")
	must(t, os.WriteFile(b.fakeFile("no-admin"), nil, 0o600))
	for script, want := range map[string]bool{"true": false, "false": true} {
		b.spec.Args, b.spec.Files = []string{script}, nil
		p := b.start(t)
		p.(*process).log.wait()
		wait(t, p)
		if said := b.notices.take(); strings.Contains(said, "Must be admin") != want {
			t.Errorf("%s: notices %q", script, said)
		}
	}
}

func TestDenialGoesToTheCommandOfItsProcess(t *testing.T) {
	s := newSessionBed(t)
	var first, second lines
	earlier := s.command("echo $$; exec sleep 120")
	earlier.spec.Deny = func(d report.Denial) { first.add(d.Target) }
	earlier.start(t)
	later := s.command(fmt.Sprintf(`printf '%d:file-write-create /a\n1:file-write-create /b\n' >"$0"`, readPID(t, earlier.out)))
	later.spec.Args = append(later.spec.Args, s.fakeFile("kernel"))
	later.spec.Deny = func(d report.Denial) { second.add(d.Target) }
	later.run(t)
	if got := first.take() + "|" + second.take(); got != "/a\n|/b\n" {
		t.Errorf("got %q", got)
	}
}
