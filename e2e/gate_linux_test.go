package e2e

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func TestGateWithoutAnEngine(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "testnet") // where that works, so do user namespaces
	b := testbed.New(t)
	deadbolt := func(args ...string) *exec.Cmd {
		// The limit belongs to the user namespace that the test makes.
		const forbid = `for n in user mnt; do echo 0 > /proc/sys/user/max_${n}_namespaces || exit 99; done; exec deadbolt "$@"`
		return b.Command("sh", append([]string{"-c", forbid, "sh"}, args...)...)
	}
	run := func(args ...string) testbed.Result {
		cmd := deadbolt(args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		return b.Start(cmd).Wait()
	}
	const command, allowed = "touch ran", `--settings={"permissions":{"allow":["Bash(touch *)"]}}`
	run("mode").OK().Out("^Engine: +none, so commands run unconfined").Out("^Lacks: .*namespace")
	run("gate", "--dry-run", "--json", "-c", "ls").OK().Out(`"decision":"ask","sandboxed":false`)
	run("gate", "-c", command).Exits(126).Err("unconfined: this host cannot make a sandbox")
	run("gate", allowed, `--settings={"sandbox":{"allowUnsandboxedCommands":false}}`, "-c", command).Exits(126).Err("allowUnsandboxedCommands is false")
	run("gate", allowed, `--settings={"sandbox":{"failIfUnavailable":true}}`, "-c", command).Exits(125).Err("failIfUnavailable is true")
	if b.Exists("ran") {
		t.Fatal("a refused command ran")
	}
	run("gate", allowed, "-c", command).OK().Err("runs outside the sandbox, unconfined")
	testbed.Must(t, os.Remove(b.Path("ran")))

	// An ask rule and the missing engine make one question between them.
	testbed.Needs(t, "unshare")
	inner := deadbolt("gate", `--settings={"permissions":{"ask":["Bash(touch *)"]}}`, "-c", command)
	term := b.Terminal(b.Command("unshare", append([]string{"-Ur"}, inner.Args...)...))
	term.Expect(`without the sandbox\?(?s).*unconfined.*refuses: `)
	term.Type("y\n")
	if r := term.Wait().OK(); strings.Count(r.Stdout, "refuses: ") != 1 || !b.Exists("ran") {
		t.Error(r)
	}
}

func TestGateDoesNotFallBackFromAChosenEngine(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	const broken = `--settings={"sandbox":{"engine":"landlock","filesystem":{"guard":false}},"permissions":{"allow":["Bash"]}}`
	b.Deadbolt("gate", broken, "-c", "touch ran").Exits(125).Err("the cause is in the settings")
	b.Deadbolt("gate", broken, "--dry-run", "-c", "touch ran").Exits(125).Err("the cause is in the settings")
	b.Deadbolt("mode", broken).OK().Out("^Engine: +cannot start")
	if b.Exists("ran") {
		t.Error("it ran unconfined")
	}
}
