package e2e

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func TestClaudeWithoutAnEngine(t *testing.T) {
	b := newClaudeBed(t)
	testbed.Needs(t, "testnet") // where that works, so do user namespaces
	withoutNamespaces := func(args ...string) *exec.Cmd {
		// The limit belongs to the user namespace that the test makes.
		const forbid = `for n in user mnt; do echo 0 > /proc/sys/user/max_${n}_namespaces || exit 99; done; exec deadbolt claude "$@"`
		cmd := b.Command("sh", append([]string{"-c", forbid, "sh"}, args...)...)
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		return cmd
	}
	_, seen := claudeSession{command: withoutNamespaces(manualMode), steps: []claudeStep{
		agentRuns(`touch ~/approved`, ``).approved(outsideLabel + `.*unconfined`),
		agentRuns(`touch ~/refused`, ``).refused(outsideLabel),
	}}.run(b)
	wantFiles(b, true, "~/approved")
	wantFiles(b, false, "~/refused")
	if !strings.Contains(seen.Stderr, "run unconfined") {
		t.Errorf("the user was told:\n%s", seen.Stderr)
	}
	b.Start(withoutNamespaces(`--settings={"sandbox": {"failIfUnavailable": true}}`, "--help")).Wait().Exits(125).Err(`failIfUnavailable`)
}
