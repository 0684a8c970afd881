package e2e

import (
	"os"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// Go says which packages it initialises, and the proxy's is among the last.
func TestPlainCommandJoinsBeforeTheProgramIsInitialised(t *testing.T) {
	const late = "init net/http @"
	b := newSessionBed(t)
	for _, state := range []string{"", "/elsewhere"} {
		env := []string{"GODEBUG=inittrace=1", "XDG_STATE_HOME="}
		if state != "" {
			env[1] += b.Home + state
		}
		run := func(args ...string) testbed.Result {
			return b.Run("env", append(append(env[:2:2], "deadbolt", "run", "--session", "dev"), args...)...)
		}
		b.Run("env", env[1], "deadbolt", "run", "--session", "dev", "true").OK()
		run("-c", "echo quick; exit 3").Exits(3).Out("quick").Err("init os @").Lacks(late)
		run("no-such-program").Exits(127).Err("deadbolt: no-such-program: command not found").Lacks(late)
		run("-q", "echo", "ordinary").OK().Out("ordinary").Err(late)
		b.Run("env", env[1], "deadbolt", "stop").OK()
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
