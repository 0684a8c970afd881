package state

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func newDirs(t *testing.T) project.Dirs {
	return project.Dirs{Project: "/project\xff", State: t.TempDir() + "/state"}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	s := newDirs(t)
	const writers = 24
	var wg sync.WaitGroup
	for i := range writers {
		wg.Go(func() {
			host := fmt.Sprintf("h%d.test", i)
			_, _, err := Read(s)
			if err := errors.Join(err, AllowHost(s, host), AllowHost(s, host), NewLog(s).Approved(report.KindConnect, host, true)); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	choices, _, err := Read(s)
	must(t, err)
	entries, skipped, err := ReadLog(s)
	must(t, err)
	if len(choices.Hosts) != writers || len(entries) != writers || skipped != 0 {
		t.Errorf("%d hosts, %d entries and %d damaged lines from %d writers", len(choices.Hosts), len(entries), skipped, writers)
	}
	for _, path := range []string{s.State, ChoicesFile(s), LogFile(s)} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v", path, err)
		}
	}
}

func TestUnreadableChoicesAreNeverOverwritten(t *testing.T) {
	for content, want := range map[string]string{
		`{"version":2,"hosts":{}}`:         "upgrade deadbolt",
		`{"version":1,"hosts":[`:           "damaged",
		``:                                 "damaged",
		`{"hosts":[]}`:                     "no format version",
		`{"version":1,"project":"/other"}`: "another project",
	} {
		s := newDirs(t)
		must(t, os.MkdirAll(dir(s), 0o700))
		must(t, os.WriteFile(ChoicesFile(s), []byte(content), 0o600))
		if err := AllowHost(s, "a.test"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
		if after, _ := os.ReadFile(ChoicesFile(s)); string(after) != content {
			t.Errorf("%s became %s", content, after)
		}
	}
}

func TestFailedEditChangesNothing(t *testing.T) {
	s := newDirs(t)
	must(t, AllowHost(s, "a.test"))
	refused := errors.New("refused")
	err := Update(s, func(c *Choices) error {
		c.Hosts = nil
		return refused
	})
	if choices, _, _ := Read(s); !errors.Is(err, refused) || len(choices.Hosts) != 1 {
		t.Errorf("got %v and %v", err, choices)
	}
}

func TestLogIsBounded(t *testing.T) {
	s := newDirs(t)
	long := strings.Repeat("x", 5000)
	for i := range 1000 {
		must(t, NewLog(s).Denied(report.Denial{Target: fmt.Sprint(i), Rule: long, Source: long, Remedy: report.Advise(long)}))
	}
	for _, file := range []string{LogFile(s), LogFile(s) + ".1"} {
		if info, err := os.Stat(file); err != nil || info.Size() > maxLogSize {
			t.Errorf("%s is missing or too large: %v", file, err)
		}
	}
	entries, _, err := ReadLog(s)
	must(t, err)
	if n := len(entries); n < 300 || n > 700 || entries[n-1].Target != "999" {
		t.Errorf("kept %d entries", n)
	}
}

func TestOneRunCannotFloodTheLog(t *testing.T) {
	s := newDirs(t)
	log := NewLog(s)
	for i := range 10 * maxDenials {
		must(t, log.Denied(report.Denial{Target: fmt.Sprint(i / 2)}))
	}
	entries, _, err := ReadLog(s)
	must(t, err)
	if len(entries) != maxDenials+1 || entries[1].Target != "1" || !strings.Contains(entries[maxDenials].Rule, "too many") {
		t.Errorf("kept %d entries", len(entries))
	}
}

func TestWriteCutAtAnyByteLeavesNoDamage(t *testing.T) {
	const line = `{"version":1,"event":"denied","target":"a"}` + "\n"
	s := newDirs(t)
	must(t, os.MkdirAll(dir(s), 0o700))
	for cut := range len(line) {
		must(t, os.WriteFile(LogFile(s), []byte(line+line[:cut]), 0o600))
		want := 1
		if cut == len(line)-1 {
			want++ // only the line's end is missing
		}
		for range 2 {
			if entries, skipped, err := ReadLog(s); err != nil || skipped != 0 || len(entries) != want {
				t.Fatalf("cut at %d: got %v, %d skipped, %v", cut, entries, skipped, err)
			}
			must(t, NewLog(s).Approved(report.KindConnect, "a.test:443", false))
			want++
		}
	}
}

func TestDamagedLineIsCountedAndKept(t *testing.T) {
	s := newDirs(t)
	must(t, os.MkdirAll(dir(s), 0o700))
	must(t, os.WriteFile(LogFile(s), []byte("{damaged\n"), 0o600))
	must(t, NewLog(s).Approved(report.KindConnect, "a.test:443", false))
	if entries, skipped, err := ReadLog(s); err != nil || skipped != 1 || len(entries) != 1 || entries[0].Event != EventApproved {
		t.Errorf("got %v, %d skipped, %v", entries, skipped, err)
	}
}

func TestLogKeepsATargetThatIsNoCommand(t *testing.T) {
	s, d := newDirs(t), report.ForNamespace()
	must(t, NewLog(s).Denied(d))
	if entries, _, err := ReadLog(s); err != nil || len(entries) != 1 || entries[0].Target != d.Target {
		t.Errorf("got %+v, %v", entries, err)
	}
}

func TestLogHoldsNoSecret(t *testing.T) {
	env := []string{"API_TOKEN=Dummy-Secret-1", "SSH_KEY=/home/u/.ssh/id", "EDITOR=some-editor"}
	for _, c := range []struct {
		kind         report.Kind
		target, want string
	}{
		{report.KindRequest, "POST https://u:pw@a.test/x@y?token=abc#f", "POST https://a.test/x@y"},
		{report.KindConnect, "dummy-secret-1.a.test:443", "[redacted].a.test:443"},
		{report.KindWrite, "/tmp/Dummy-Secret-1\n", `/tmp/[redacted]\n`},
		{report.KindRead, "/home/u/.ssh/id/some-editor", "/home/u/.ssh/id/some-editor"},
		{report.KindExec, "curl\t-H 'Authorization: abc'", "curl …"},
		{report.KindExec, "A='b c' curl", "A=…"},
	} {
		if got := redact(Entry{Kind: c.kind, Target: c.target}, env).Target; got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestLogKeepsRemediesAsData(t *testing.T) {
	s := newDirs(t)
	s.Env = []string{"API_TOKEN=0123456789"}
	folder := report.Remedy{Grant: report.GrantWrite, Values: []string{"/it's a\nname"}, Create: "folder"}
	for _, test := range []struct{ given, want report.Remedy }{
		{folder, folder},
		{report.Allow(report.GrantTmp), report.Allow(report.GrantTmp)},
		{report.Allow(report.GrantHost, "0123456789.test"), report.Remedy{}},
		{report.Allow(report.GrantWrite, "/\xff"), report.Remedy{}},
	} {
		must(t, NewLog(s).Denied(report.Denial{Kind: report.KindWrite, Cause: report.CauseOutside, Remedy: test.given}))
		entries, _, err := ReadLog(s)
		must(t, err)
		if got := entries[len(entries)-1]; got.Cause != report.CauseOutside || got.Fix == "" || !reflect.DeepEqual(got.Remedy, test.want) {
			t.Errorf("%s was logged as %+v", test.given, got)
		}
	}
}
