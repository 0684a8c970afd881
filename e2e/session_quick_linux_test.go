package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// Go says which packages it initialises, and the proxy's is among the last.
func TestPlainCommandJoinsBeforeTheProgramIsInitialised(t *testing.T) {
	const late = "init net/http @"
	b := newSessionBed(t)
	run := func(args ...string) testbed.Result {
		return b.Run("env", append([]string{"GODEBUG=inittrace=1", "deadbolt", "run", "--session", "dev"}, args...)...)
	}
	b.in("true").OK()
	run("-c", "echo quick; exit 3").Exits(3).Out("quick").Err("init os @").Lacks(late)
	run("no-such-program").Exits(127).Err("deadbolt: no-such-program: command not found").Lacks(late)
	run("-q", "echo", "ordinary").OK().Out("ordinary").Err(late)
}

func TestPlainCommandTalksToNoSocketInTheProject(t *testing.T) {
	b := newSessionBed(t)
	b.in("true").OK()
	b.Run("mkdir", "moved").OK()
	b.Run("cp", "-Rs", b.Home+"/.local/state/deadbolt", "moved/").OK()
	b.Run("sh", "-c", "XDG_STATE_HOME=$PWD/moved deadbolt run --session dev touch joined").Exits(125).Err("lies in the project")
	if b.Exists("joined") {
		t.Error("the command ran")
	}
	b.Run("sh", "-c", "XDG_STATE_HOME=$HOME/.local/state deadbolt run --session dev touch joined").OK()
}

// startStalled starts a caller whose standard error is a full pipe, which it returns.
func (b sessionBed) startStalled(args ...string) (caller *os.Process, stderr *os.File, ended chan error) {
	t := b.T()
	stderr, full, err := os.Pipe()
	testbed.Must(t, err)
	t.Cleanup(func() { stderr.Close() })
	defer full.Close()
	testbed.Must(t, full.SetWriteDeadline(time.Now().Add(50*time.Millisecond)))
	_, _ = full.Write(make([]byte, 1<<20)) // as much as fits
	cmd := b.Command("deadbolt", append([]string{"run", "--session", "dev"}, args...)...)
	cmd.Stderr = full
	testbed.Must(t, cmd.Start())
	ended = make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	return cmd.Process, stderr, ended
}

func TestPlainCommandEndsAlthoughItsErrorsAreNotRead(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, settings string }{
		"a denial":              {script: "touch ../outside 2>&-; : >started; exec sleep 900"},
		"its own output":        {script: "echo x >&2; : >started; exec sleep 900"},
		"a trap":                {script: "trap 'exit 143' TERM; echo x >&2; : >started; while :; do sleep 0.1; done"},
		"an orderly shutdown":   {script: "trap 'exit 0' TERM; echo x >&2; : >started; while :; do sleep 0.1; done"},
		"an error":              {},
		"a notice and an error": {settings: `{"sandbox":{"filesystem":{"allowWrite":["//opt"]}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			b := newSessionBed(t)
			b.Write(".deadbolt/settings.json", cmp.Or(c.settings, "{}"))
			b.in("true").OK()
			args := []string{"-c", c.script}
			if c.script == "" {
				args = []string{"no-such-program"}
			}
			caller, _, ended := b.startStalled(args...)
			b.Await("the command to start", func() bool { return c.script == "" || b.Exists("started") })
			time.Sleep(200 * time.Millisecond) // a signal that came sooner would end the caller by itself
			testbed.Must(t, caller.Signal(syscall.SIGTERM))
			b.Await("the caller to end", func() bool { return len(ended) > 0 })
		})
	}
}

func TestLateReaderLosesNothingToASignalThatTheCommandSurvives(t *testing.T) {
	b := newSessionBed(t)
	b.Write("~/.ssh/a", "dummy")
	b.Write("~/.ssh/b", "dummy")
	b.in("true").OK()
	caller, stderr, _ := b.startStalled("-c", "trap ': >caught' USR1; : >started; until [ -e caught ]; do sleep 0.1; done; echo own >&2; cat ~/.ssh/a ~/.ssh/b 2>&-; : >ended; false")
	b.Await("the command to start", func() bool { return b.Exists("started") })
	time.Sleep(200 * time.Millisecond) // as above
	testbed.Must(t, caller.Signal(syscall.SIGUSR1))
	b.Await("the command to end", func() bool { return b.Exists("ended") })
	time.Sleep(2500 * time.Millisecond) // longer than a caller in a hurry waits
	text, err := io.ReadAll(stderr)
	if text = bytes.TrimLeft(text, "\x00"); err != nil || !regexp.MustCompile(`(?s)own.*ssh/a.*ssh/b`).Match(text) {
		t.Errorf("read %q, %v", text, err)
	}
}

func TestPlainCommandTakesNoLivingOwnerForDead(t *testing.T) {
	b := newSessionBed(t)
	b.in("true").OK()
	owner := b.sessions()[0].OwnerPid
	var usual unix.Rlimit
	testbed.Must(t, unix.Prlimit(owner, unix.RLIMIT_NOFILE, nil, &usual))
	// The owner has room for the connection and its checks, but not for all that comes with it.
	for spare, limit := 0, 0; spare < 6; limit++ {
		if _, err := os.Lstat(fmt.Sprintf("/proc/%d/fd/%d", owner, limit)); err == nil {
			continue
		}
		spare++
		testbed.Must(t, unix.Prlimit(owner, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(limit + 1), Max: usual.Max}, nil))
		b.in("true").Exits(125).Lacks("died")
	}
	testbed.Must(t, unix.Prlimit(owner, unix.RLIMIT_NOFILE, &usual, nil))
	b.in("true").OK()
	if now := b.sessions()[0].OwnerPid; now != owner {
		t.Errorf("the owner was %d, and is %d", owner, now)
	}
}

func TestAgentsLinksTakeOverRightAfterOS(t *testing.T) {
	b := newSessionBed(t)
	link := b.Work + "/deadbolt-claude-hook"
	testbed.Must(t, os.Symlink(b.Command("deadbolt").Path, link))
	b.Run("env", "GODEBUG=inittrace=1", link).Exits(2).Err("init os @").Err("start the agent through deadbolt").Lacks("init (unicode|reflect) @")
}

// A session goes by the change times of files once they are two seconds old.
func TestSessionNoticesChangesToFilesThatHadSettled(t *testing.T) {
	b := newSessionBed(t)
	const allows, denies = `{"sandbox":{"filesystem":{"denyRead":["~/other"]}}}`, `{"sandbox":{"filesystem":{"denyRead":["~/notes"]}}}`
	settings := b.Write("~/.config/deadbolt/settings.json", allows)
	b.Write("~/notes", "noted")
	b.Write("~/.npmrc", "fund=false\n")
	b.in("true").OK()
	time.Sleep(2100 * time.Millisecond)
	for range 3 {
		b.in("cat ~/notes ~/.npmrc").OK().Out("noted").Out("fund")
	}

	was, err := os.Stat(settings)
	testbed.Must(t, err)
	b.Write(settings, denies)
	testbed.Must(t, os.Chtimes(settings, was.ModTime(), was.ModTime()))
	b.in("cat ~/notes").Fails().Lacks("noted")

	b.Write("~/.npmrc", "//registry.example.test/:_authToken=dummy\n")
	b.Write("~/.kube/config", "dummy")
	b.in("cat ~/.npmrc ~/.kube/config").Fails().Lacks("dummy")
}
